"""The command-line options that say how payloads are read."""

from typing import Annotated

import typer

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.times import find_zone

Rename = Annotated[
    list[str] | None,
    typer.Option(
        "--rename", metavar="NAME=MODEL", help="A name in the data, and the model's; * is any text."
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option("--where", metavar="FIELD=VALUE", help="Read only what has this value there."),
]
Timezone = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="Of times without a zone, like Europe/Berlin."),
]
Hold = Annotated[
    bool, typer.Option("--hold", help="Only changes are sent, so values never go stale.")
]
Rebirth = Annotated[
    bool, typer.Option("--rebirth", help="Allow asking Sparkplug nodes to send their births again.")
]


def gather(
    rename: Rename = None,
    where: Where = None,
    timezone: Timezone = None,
    hold: Hold = False,
    rebirth: Rebirth = False,
) -> PayloadOptions:
    return PayloadOptions(
        rename=pairs(rename, "--rename"),
        where=pairs(where, "--where"),
        timezone=find_zone(timezone or "UTC").key,
        hold=hold,
        rebirth=rebirth,
    )


def pairs(entries: list[str] | None, option: str) -> dict[str, str]:
    """The last = parts the two, since an OPC UA name such as ns=2;s=Flow has others."""
    found = {}
    for entry in entries or ():
        left, _, right = (part.strip() for part in entry.rpartition("="))
        if not left or not right:
            raise WheeltapError(f"{option} {entry!r} is not a pair: write it like one=other")
        found[left] = right
    return found
