"""An asset: one watched thing, where its readings come from, and which models score it."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec
from msgspec import Struct

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.options import Argument, Option
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.times import parse_duration
from wheeltap_proto.traffic import AllowRule
from wheeltap_proto.training import TrainOptions

PLACEHOLDER = "{asset}"  # as a topic level, it stands for many like assets
MAX_ASSETS = 5000  # on one agent

Kind = Annotated[
    str | None, Option("Signals over time, or independent records.", "signals|records")
]

# Brokers drop a connection that uses a control character, a surrogate or a noncharacter in a topic.
_NONCHARACTERS = "".join(
    f"{chr(plane << 16 | 0xFFFE)}{chr(plane << 16 | 0xFFFF)}" for plane in range(17)
)
_CHARACTER = rf"[^/+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NONCHARACTERS}]"
_NAME = re.compile(rf"{_CHARACTER}{{1,100}}")
_SHARED = ("$share/", "$queue/")  # the second is EMQX's
_TOPIC = re.compile(
    rf"((\+|{_CHARACTER}*)/){{0,100}}(\+|#|{_CHARACTER}*)"
)  # and for too many levels


def is_name(name: str) -> bool:
    """Assets and agents lend their names to topics, so a name must fit one topic level."""
    return bool(_NAME.fullmatch(name) and name == name.strip() and name.strip("."))


def is_topic_filter(topic: str) -> bool:
    return (
        0 < len(topic) <= 1000 and bool(_TOPIC.fullmatch(topic)) and not topic.startswith(_SHARED)
    )


def check_name(what: str, name: str) -> None:
    if not is_name(name):
        raise WheeltapError(
            f"{name!r} cannot name {what}: use up to 100 characters, without /, + or #"
        )


class AssetConfig(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    name: Annotated[str, Argument(metavar="ASSET")]
    topics: Annotated[tuple[str, ...], Option("A topic filter of its readings.", flag="topic")] = ()
    follow: Annotated[tuple[str, ...], Option("A flow log on the agent's machine.")] = ()
    sources: tuple[str, ...] = ()  # inputs that other packages bring, each as SOURCE:ADDRESS
    kind: Kind = None  # only needed until the asset has one
    payload: PayloadOptions = PayloadOptions()
    training: TrainOptions = TrainOptions()
    allow: tuple[AllowRule, ...] = ()
    baseline: Annotated[str, Option("Without history, how long to collect first.")] = "24h"
    publish_scores: Annotated[bool, Option("Publish every row's score on MQTT.")] = False

    @classmethod
    def from_table(cls, table: Mapping[str, Any], source: str) -> Self:
        try:
            config = msgspec.convert(table, cls)
        except msgspec.ValidationError as error:
            raise WheeltapError(f"{source}, asset {table.get('name')!r}: {error}") from error
        config.check()
        return config

    def check(self) -> None:
        check_name("an asset", self.name)
        parse_duration(self.baseline)
        if not self.inputs:
            raise WheeltapError(f"{self.name} has no input: give it a --topic or a log to --follow")
        for topic in self.topics:
            if topic.startswith(_SHARED):
                raise WheeltapError(
                    f"{topic!r} is a shared subscription, and an agent must hear every message of "
                    "its assets: give the plain filter, and share assets out among agents instead"
                )
            if not is_topic_filter(topic):
                raise WheeltapError(
                    f"{topic!r} is not a topic filter: + stands for a whole level, # comes last, "
                    "and there is no control character, such as a line end"
                )
            if self.is_pattern and (
                self.follow or self.sources or topic.split("/").count(PLACEHOLDER) != 1
            ):
                raise WheeltapError(
                    f"{self.name} is a pattern, so each of its inputs must be a topic with "
                    f"{PLACEHOLDER} as one whole level"
                )

    @property
    def inputs(self) -> list[tuple[str, str]]:
        """The name of each one's source, and its address there."""
        others = (source.partition(":") for source in self.sources)
        return [
            *(("mqtt", topic) for topic in self.topics),
            *(("log", path) for path in self.follow),
            *((name, address) for name, _, address in others),
        ]

    @property
    def is_pattern(self) -> bool:
        return any(PLACEHOLDER in topic for topic in self.topics)

    def member(self, level: str) -> Self:
        """The one asset that this pattern describes where its placeholder reads `level`."""
        return msgspec.structs.replace(
            self,
            name=self.name.replace(PLACEHOLDER, level) if PLACEHOLDER in self.name else level,
            topics=tuple(topic.replace(PLACEHOLDER, level) for topic in self.topics),
        )


class Assigned(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An asset as an agent is to run it."""

    config: AssetConfig
    model: str | None = None
    shadow: str | None = None  # a candidate, which is scored and compared but raises nothing
    maintenance: tuple[tuple[int, int], ...] = ()  # spans of wall time
    removed: tuple[str, ...] = ()  # the topic levels at which a pattern is to find nothing


Assignment = list[Assigned]


def versions_in(assignment: Assignment) -> set[str]:
    return {version for each in assignment for version in (each.model, each.shadow) if version}
