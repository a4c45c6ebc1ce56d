"""What is wrong with a row, before rows are grouped into incidents."""

from msgspec import Struct

from wheeltap_proto.incident import Severity


class Finding(Struct, frozen=True, gc=False):
    behaviour: str  # the class that it has without labels
    severity: Severity
    why: str  # it ends the summary; {source} and {destination} stand for the row's
    field: str = ""  # the one to look at, where the networks do not say
    subject: str | None = None  # the host whose incident it is, if not its source
    # Where evidence had to add up, the rows that did so before this one:
    earlier: int = 0
    since: int | None = None


def amount(size: float) -> str:
    """Bytes for people to read."""
    units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")]
    scale, unit = next((each for each in units if size >= each[0]), (1, "bytes"))
    return f"{float(f'{size / scale:.3g}'):g} {unit}"
