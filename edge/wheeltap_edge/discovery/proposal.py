"""From the topics that were heard to assets, and to a configuration file."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from wheeltap_edge.cli.command import printable
from wheeltap_edge.discovery.survey import FLOW_LOG, Heard
from wheeltap_edge.formats.sparkplug import SPARKPLUG
from wheeltap_edge.names import some_names
from wheeltap_proto.assets import PLACEHOLDER, is_name

_FEWEST_ALIKE = 3  # assets that one pattern stands for
_PLAIN_LEVELS = frozenset(
    {"", "+", "m", "data", "telemetry", "sensor", "sensors", "state", "status", "values", "json"}
)


@dataclass(frozen=True)
class Proposal:
    name: str
    topics: tuple[str, ...]
    signals: tuple[str, ...]
    is_flows: bool = False


def propose(topics: Mapping[str, Heard]) -> list[Proposal]:
    """An asset for each Sparkplug device, each topic of samples, and each family of lone values."""
    devices = {topic: heard for topic, heard in topics.items() if heard.shape == SPARKPLUG.name}
    useful = {topic for topic, heard in topics.items() if heard.signals or heard.shape == FLOW_LOG}
    others = {topic: topics[topic] for topic in sorted(useful - set(devices))}
    proposals = [*_sparkplug_assets(devices), *_as_patterns(list(_plain_assets(others)))]
    taken: set[str] = set()
    return [replace(proposal, name=_unused(proposal.name, taken)) for proposal in proposals]


def as_toml(settings: Mapping[str, str], proposals: Sequence[Proposal]) -> str:
    lines = [f"{key} = {_quoted(value)}" for key, value in settings.items()]
    for proposal in proposals:
        lines += ["", "[[assets]]", f"name = {_quoted(proposal.name)}"]
        lines.append(f"topics = [{', '.join(map(_quoted, proposal.topics))}]")
        if proposal.is_flows:
            lines.append('kind = "records"')
        if proposal.signals:
            lines.append(f"# signals: {printable(some_names(proposal.signals))}")
        lines.append('# model = "this asset\'s own model file"')
    return "\n".join(lines) + "\n"


def _sparkplug_assets(topics: Mapping[str, Heard]) -> Iterator[Proposal]:
    found: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for topic, heard in sorted(topics.items()):
        namespace, group, kind, *source = topic.split("/")
        if heard.signals or kind.endswith("DATA"):
            found[namespace, group, *source] |= heard.signals
    for (namespace, group, node, *device), signals in found.items():
        # A device also needs its node's birth and death, which outdate its own.
        own = "/".join([namespace, group, "+", node, *device])
        nodes = [f"{namespace}/{group}/{kind}/{node}" for kind in ("NBIRTH", "NDEATH") if device]
        yield Proposal(_name_for([node, *device]), (own, *nodes), tuple(signals))


def _plain_assets(topics: Mapping[str, Heard]) -> Iterator[Proposal]:
    families: dict[str, list[str]] = defaultdict(list)
    for topic in topics:
        families[topic.rpartition("/")[0]].append(topic)
    for parent, members in families.items():
        lone = [t for t in members if parent and list(topics[t].signals) == t.split("/")[-1:]]
        if lone:
            filters = [f"{parent}/+"] if lone == members else lone
            signals = tuple(topic.rpartition("/")[2] for topic in lone)
            yield Proposal(_name_for(parent.split("/")), tuple(filters), signals)
        for topic in sorted(set(members) - set(lone)):
            heard = topics[topic]
            name = _name_for(topic.split("/"))
            yield Proposal(name, (topic,), tuple(heard.signals), heard.shape == FLOW_LOG)


def _as_patterns(proposals: list[Proposal]) -> list[Proposal]:
    """Assets with the same signals, whose topics differ only in the name, become one pattern."""
    alike: dict[tuple[object, ...], list[Proposal]] = defaultdict(list)
    for proposal in proposals:
        pattern = _pattern(proposal)
        alike[pattern or proposal.topics, frozenset(proposal.signals)].append(proposal)
    merged = []
    for group in alike.values():
        pattern = _pattern(group[0])
        # A pattern would also take in any unlike asset whose topic it fits.
        if len(group) >= _FEWEST_ALIKE and sum(key[0] == pattern for key in alike) == 1:
            merged.append(replace(group[0], name=PLACEHOLDER, topics=pattern))
        else:
            merged += group
    return merged


def _pattern(proposal: Proposal) -> tuple[str, ...]:
    topics = [topic.split("/") for topic in proposal.topics]
    if any(levels.count(proposal.name) != 1 for levels in topics):
        return ()
    return tuple(
        "/".join(PLACEHOLDER if level == proposal.name else level for level in levels)
        for levels in topics
    )


def _name_for(levels: Sequence[str]) -> str:
    """The last level that could name a thing."""
    if levels[0] == "te":  # thin-edge.io names the device third
        levels = levels[:3]
    names = (level for level in reversed(levels) if is_name(level) and PLACEHOLDER not in level)
    return next((name for name in names if name.lower() not in _PLAIN_LEVELS), "asset")


def _unused(name: str, taken: set[str]) -> str:
    numbered = (f"{name[:90]}-{number}" for number in range(2, len(taken) + 3))
    name = name if name not in taken else next(other for other in numbered if other not in taken)
    taken.add(name)
    return name


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
