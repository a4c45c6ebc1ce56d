"""How an asset's payloads are to be read."""

from typing import Annotated, Literal

from msgspec import Struct

from wheeltap_proto.options import Option

# These apply to files too.
TIMEZONE = Option("Of times without a zone, like Europe/Berlin.", "ZONE")
Rename = Annotated[
    dict[str, str], Option("A name in the data, and the model's; * is any text.", "NAME=MODEL")
]
Ignore = Annotated[tuple[str, ...], Option("Leave out a column or a tag; * is any text.", "COLUMN")]
Where = Annotated[dict[str, str], Option("Read only what has this value there.", "FIELD=VALUE")]
GoodQuality = Annotated[tuple[str, ...], Option("A quality code that means good.", "CODE")]
Hold = Annotated[bool, Option("Only changes are sent, so values never go stale.")]


class Dialect(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Where one family of JSON messages keeps its parts. What is left out is found by its name.

    A place is a key, or a dotted path of keys. Patterns are a shell's, with * and ?.
    """

    name: str = "custom"
    when: tuple[str, ...] = ()  # places that such a message always has, or PLACE=PATTERN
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
    timezone: Annotated[str, TIMEZONE] = "UTC"
    time_format: str | None = None  # as for strptime, where times are not ISO 8601 or epochs
    rename: Rename = {}
    ignore: Ignore = ()
    where: Where = {}
    good_quality: GoodQuality = ()
    hold: Hold = False
    sample_rate: Annotated[
        float | None, Option("Of waveforms whose messages do not say.", "HZ", min=100)
    ] = None
    samples: Annotated[
        Literal["int16", "int32", "float32", "float64"] | None,
        Option("Binary payloads are waveforms of such little-endian numbers."),
    ] = None
    # Off by default, as it is a write to the plant.
    rebirth: Annotated[bool, Option("Allow asking Sparkplug nodes for their births.")] = False
    dialect: Dialect | None = None  # tried before the built-in ones
