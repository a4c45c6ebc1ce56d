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
    "eventtimestamp measurementtime observedat collectedat loggedat sentat publishedat "
    "receivedat servertimestamp zeitstempel t date dt",
    Role.VALUE: "value val v tagvalue numericvalue floatvalue intvalue vvalue varvalue "
    "reading wert",
    Role.TAG: "tagname varname tagpath tag signal signalname metric variable field parameter "
    "pointname point sensor sensorname name displayname itemid item channel key "
    "nodeid tagid tagindex sensorid id",
    Role.QUALITY: "qualitydetail opcquality quality qualitycode dataquality dataintegrity "
    "validity isgood good qc q",
    Role.STATUS: "statuscode opcstatus status",
    Role.DEVICE: "asset assetid assetname device deviceid devicename machine machineid "
    "equipment equipmentid deveui",
    Role.REMARK: "unit units uom engunits unitofmeasure description type datatype "
    "sourcepicoseconds serverpicoseconds uatype arraytype typeid dimensions endpointurl "
    "applicationuri qx",
}
_RANKED = {
    name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())
}
# These are as likely to be a temperature, a voltage, a flow or a step as what they seem.
_DOUBTFUL = frozenset({"t", "dt", "date", "v", "q", "qc"})
_HEADERS = frozenset({"header", "head", "meta", "metadata", "context", "data", "payload", "body"})
_LONGEST_NAME = 40
_NOT_A_LETTER = re.compile(r"[\W_]+")


def role_of(name: str) -> tuple[Role, int]:
    """A name's role, and its rank among the names of that role."""
    return _ranked(name[:_LONGEST_NAME])


def with_role(names: Iterable[str], role: Role) -> list[str]:
    """The names that have a role, the surest first."""
    return sorted((name for name in names if role_of(name)[0] is role), key=lambda n: role_of(n)[1])


def time_rank(path: str) -> tuple[int, ...]:
    """Empty unless a name or a dotted path says time. The least is the likeliest.

    A message's own time lies above those of its parts, such as a radio's or a sensor's.
    """
    parents, _, leaf = path.rpartition(".")
    if (whole := role_of(path))[0] is Role.TIME:
        return 0, whole[1]
    role, rank = role_of(leaf)
    if role is not Role.TIME or is_doubtful(leaf):
        return ()
    return 2 * path.count(".") - is_header(parents), rank


@lru_cache(maxsize=1 << 12)
def _ranked(name: str) -> tuple[Role, int]:
    return _RANKED.get(_NOT_A_LETTER.sub("", name.casefold()), (Role.SIGNAL, 0))


def is_header(name: str) -> bool:
    """Whether what an object so named says of time or quality holds for all of its message."""
    return name.rpartition(".")[2].lower() in _HEADERS


def is_doubtful(name: str) -> bool:
    return name.lower() in _DOUBTFUL
