"""What a node can be told."""

from dataclasses import dataclass
from pathlib import Path

from fogsieve.service.settings import ServiceSettings, setting


@dataclass(frozen=True, repr=False)
class NodeSettings(ServiceSettings):
    data: Path = setting(Path("fogsieve-data/node"), "The folder for all that the node stores.")
    port: int = setting(8000, "The node's REST port.")
    join: str | None = setting(None, "The token from `fogsieve invite`; needed once.")
    join_file: Path | None = setting(None, "A file that holds, or will hold, the token.")
    address: str | None = setting(None, "HOST:PORT of a server that has moved.")
    backbone: str | None = setting(None, "Where this node finds the server's backbone.")
    precision: str = setting("auto", "The CNN's arithmetic: auto, float32, bf16 or float16.")
    keep_pictures: str | None = setting(None, "on or off: small copies and the inbox. Remembered.")
    disk_budget: str = setting("8GB", "The most that the node stores.")
    daily_budget: str | None = setting(None, "The most link traffic in a UTC day, such as 5MB.")
    report_every: int = setting(240, "Seconds between an idle node's reports.")
    round_idle: float = setting(30.0, "Seconds without an upload after which a round closes.")
    mqtt: str | None = setting(None, "Publish events to mqtt(s)://[USER:PASSWORD@]HOST[/PREFIX].")
    webhook: str | None = setting(None, "Post each event to this http(s):// URL.")
    send_pictures: str = setting(
        "", "The outlets that get events' pictures: mqtt, webhook or mqtt,webhook."
    )
