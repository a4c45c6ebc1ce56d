"""The log of a long-running command: one line an event, as text or as JSON."""

import logging
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec

from wheeltap_edge.cli.command import printable
from wheeltap_proto.options import Option

LogFormat = Annotated[Literal["text", "json"], Option("Of log lines.")]


class _Formatter(logging.Formatter):
    def __init__(self, style: LogFormat) -> None:
        super().__init__()
        self._as_json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), printable(super().format(record))
        if self._as_json:
            return msgspec.json.encode({"time": time, "level": level, "message": message}).decode()
        return f"{time} {level}: {message}"


def start_logging(style: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(style))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    for package in ("wheeltap_edge", "wheeltap_server"):
        logging.getLogger(package).setLevel(logging.INFO)
