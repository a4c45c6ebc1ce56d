"""What the name of a key or a column says about its content."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache


class Role(Enum):
    TIME = auto()
    VALUE = auto()
    TAG = auto()  # names the signal that a value belongs to
    QUALITY = auto()
    STATUS = auto()
    DEVICE = auto()
    REMARK = auto()  # describes a value, and is not one
    SIGNAL = auto()


# Where an object or a table has several names of one role, the earliest here wins.
_NAMES = {
    Role.TIME: "sourcetimestamp timestamp datetime time ts tstamp eventtime sampletime "
    "utctime timeutc timestamputc datetimeutc timestampms tsms timems unixtime "
    "epoch epochms localtime timestamplocal recordedat measuredat createdat "
    "servertimestamp zeitstempel t date dt",
    Role.VALUE: "value val v tagvalue numericvalue floatvalue intvalue vvalue varvalue "
    "reading wert",
    Role.TAG: "tagname varname tagpath tag signal signalname metric variable field parameter "
    "pointname point sensor sensorname name displayname itemid item channel key "
    "nodeid tagid tagindex sensorid id",
    Role.QUALITY: "qualitydetail opcquality quality qualitycode dataquality dataintegrity "
    "validity isgood good q",
    Role.STATUS: "statuscode status",
    Role.DEVICE: "asset assetid assetname device deviceid devicename machine machineid "
    "equipment equipmentid deveui",
    Role.REMARK: "unit units uom engunits unitofmeasure description type datatype "
    "sourcepicoseconds serverpicoseconds",
}
_RANKED = {
    name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())
}
# These are as likely to be a temperature, a voltage, a flow or a step as what they seem.
_DOUBTFUL = frozenset({"t", "dt", "date", "v", "q"})
_LONGEST_NAME = 40
_NOT_A_LETTER = re.compile(r"[\W_]+")


def role_of(name: str) -> tuple[Role, int]:
    """A name's role, and its rank among the names of that role."""
    return _ranked(name[:_LONGEST_NAME])


def with_role(names: Iterable[str], role: Role) -> list[str]:
    """The names that have a role, the surest first."""
    return sorted((name for name in names if role_of(name)[0] is role), key=lambda n: role_of(n)[1])


@lru_cache(maxsize=1 << 12)
def _ranked(name: str) -> tuple[Role, int]:
    return _RANKED.get(_NOT_A_LETTER.sub("", name.casefold()), (Role.SIGNAL, 0))


def is_doubtful(name: str) -> bool:
    return name.lower() in _DOUBTFUL
