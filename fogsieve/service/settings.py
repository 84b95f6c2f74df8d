"""What both services can be told. Each field is an option and a FOGSIEVE_* variable."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


def setting(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True, repr=False)  # no repr: some fields are secrets
class ServiceSettings:
    rest_host: str = setting(
        "127.0.0.1", "Where REST is published. Anything but loopback needs an API key."
    )
    api_key: str | None = setting(None, "The key that REST requests must carry.")
    allowed_hosts: str = setting(
        "", "More names or networks for a keyless Host header, with commas."
    )
    listen_all: bool = setting(
        False, "For containers: listen on all interfaces and leave publishing to the runtime."
    )
    tls_cert: Path | None = setting(None, "A PEM certificate chain, to serve REST over TLS.")
    tls_key: Path | None = setting(None, "The PEM private key of that certificate.")
    cache: Path | None = setting(None, "The folder for exported backbones.")
    device: str = setting("auto", "auto, cpu or cuda.")

    def listen_on(self, published: str) -> str:
        return "0.0.0.0" if self.listen_all else published
