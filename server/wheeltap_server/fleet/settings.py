"""How a server is set up."""

from dataclasses import dataclass, field
from pathlib import Path

from wheeltap_proto.address import Address
from wheeltap_server.api.folder import DataFolder


@dataclass(frozen=True)
class ConsoleSettings:
    listen: Address
    certificate: Path | None = None
    key: Path | None = None  # unless it is in the certificate's file


@dataclass(frozen=True)
class WebhookSettings:
    urls: tuple[str, ...] = field(default=(), repr=False)
    secret: str | None = field(default=None, repr=False)
    ca: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Durations are in microseconds. `wheeltap serve --help` explains each, with its default."""

    folder: DataFolder
    listen: Address
    public_names: tuple[str, ...]
    ray: str | None
    gpu_share: float
    job_timeout: int
    check_rows: int
    certificate_life: int
    silent_after: int
    keep_for: int
    incidents_per_agent: int
    console: ConsoleSettings | None = None
    webhooks: WebhookSettings = field(default_factory=WebhookSettings)
