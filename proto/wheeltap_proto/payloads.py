"""How an asset's payloads are to be read."""

from msgspec import Struct


class Dialect(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Where one family of JSON messages keeps its parts. What is left out is found by its name.

    A place is a key, or a dotted path of keys. Patterns are a shell's, with * and ?.
    """

    name: str = "custom"
    when: tuple[str, ...] = ()  # places that such a message always has
    topics: tuple[str, ...] = ()  # patterns; if given, it applies on these topics only
    skip_topics: tuple[str, ...] = ()  # patterns of topics that carry no readings

    samples: str | None = None  # the place of a list of samples
    values: str | None = None  # the place of a sample's signals, as an object or a list of tags
    time: str | None = None  # the place of a sample's time; "" to use the time of receipt
    errors: str | None = None  # the place of an object whose keys are the signals that failed
    source: tuple[str, ...] = ()  # places that say which device a sample is from

    tag: str | None = None  # in a tag's own object: the keys of its name, value and quality
    value: str | None = None
    quality: str | None = None

    ignore: tuple[str, ...] = ()  # patterns of names that are no signals
    hold: bool = False  # only changes are sent, so a value holds until the next one


class PayloadOptions(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    timezone: str = "UTC"  # of times that name no zone
    time_format: str | None = None  # as for strptime, where times are not ISO 8601 or epochs
    rename: dict[str, str] = {}  # from a live name to the model's; one * in each stands for any
    ignore: tuple[str, ...] = ()  # patterns of names that are no signals
    where: dict[str, str] = {}  # on a shared topic, the fields that mark this asset's messages
    good_quality: tuple[str, ...] = ()  # the codes that mean good, if not the usual ones
    hold: bool = False  # only changes are sent, so a value holds until the next one
    rebirth: bool = False  # may ask a Sparkplug node for its births, which is a write to the plant
    dialect: Dialect | None = None  # tried before the built-in ones
