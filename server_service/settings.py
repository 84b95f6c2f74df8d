"""What the server can be told."""

from dataclasses import dataclass
from pathlib import Path

from fogsieve.service.settings import ServiceSettings, setting


@dataclass(frozen=True, repr=False)
class ServerSettings(ServiceSettings):
    data: Path = setting(Path("fogsieve-data/server"), "The folder for all that is stored.")
    database_url: str | None = setting(None, "A postgresql:// URL, in place of the folder.")
    server_port: int = setting(8080, "The server's REST port.")
    grpc_port: int = setting(50051, "The port that nodes dial.")
    grpc_host: str = setting("127.0.0.1", "Where that port is published; 0.0.0.0 for remote sites.")
    address: str | None = setting(None, "The HOST:PORT that join tokens tell nodes to dial.")
    profile: str | None = setting(None, "lean (the default) or paper. A store keeps its own.")
    backbone: str | None = setting(None, "The CNN: a model's name or a folder. A store keeps it.")
    keep: float | None = setting(None, "Bytes against accuracy: 0 sends least, 1 keeps all.")
    selector: str | None = setting(None, "The sampler: sea, ns, rs, es, lcs, wrst, mt or kwt.")
    head: str | None = setting(None, "The kind of classifier head. A store keeps its own.")
    survival: float | None = setting(None, "For --head mdws: the chance that a unit survives.")
    seed: int | None = setting(None, "Makes selection and training repeatable.")
    invite_file: Path | None = setting(None, "Keep a token for the node `local` in this file.")
    invite_address: str | None = setting(None, "The HOST:PORT that the node `local` dials.")
