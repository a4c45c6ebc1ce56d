"""`wheeltap-edge discover`."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import unquote

from wheeltap_edge.cli.printing import say, show_table
from wheeltap_edge.mqtt.broker import BrokerOptions
from wheeltap_edge.names import some_names
from wheeltap_proto.atomic import write_atomically
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.options import Option

if TYPE_CHECKING:
    from wheeltap_edge.discovery.survey import Survey

_TOPICS_SHOWN = 100


def discover(
    mqtt: BrokerOptions,
    topic: Annotated[str, Option(metavar="FILTER", help="The topics to listen to.")] = "#",
    seconds: Annotated[float, Option(min=0.1, metavar="N", help="How long to listen.")] = 10,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The configuration to write; else a new file.")
    ] = None,
) -> None:
    """Listen to a broker, show what it carries, and write a configuration. It publishes nothing."""
    from wheeltap_edge.discovery.proposal import as_toml, propose
    from wheeltap_edge.discovery.survey import listen

    say(f"Listening to {topic} on {mqtt} for {seconds:g} s.")
    survey = listen(mqtt, topic, seconds)
    _show(survey, seconds)
    if not (proposals := propose(survey.topics)):
        raise WheeltapError(
            f"no readings came on {topic} in {seconds:g} s: listen longer with --seconds, and "
            "check that this user may read those topics"
        )
    out = out or next(p for n in count(1) if not (p := Path(f"assets-{n}.toml")).exists())
    write_atomically(out, as_toml(_settings(mqtt), proposals).encode())
    say(f"Wrote {out}, with these assets:")
    show_table((proposal.name, ", ".join(proposal.topics)) for proposal in proposals)
    say(f"Score them with: wheeltap-edge run --config {out} --model MODEL")
    say(f"Or have a server learn them: wheeltap asset apply {out} --agent AGENT")


def _show(survey: "Survey", seconds: float) -> None:
    rows = [("topic", "shape", "rate", "signals")]
    for topic, heard in sorted(survey.topics.items())[:_TOPICS_SHOWN]:
        rate = f"{heard.messages / seconds:.3g}/s" if heard.messages else "retained"
        content = some_names(list(heard.signals)) or "; ".join(heard.reasons)
        rows.append((topic, heard.shape or "-", rate, content))
    if survey.topics:
        show_table(rows)
    if (hidden := len(survey.topics) - _TOPICS_SHOWN) > 0:
        say(f"{hidden:,} more topics are not shown; --topic narrows the choice.")
    if survey.unlisted:
        say(f"{survey.unlisted:,} messages came on topics past the first {len(survey.topics):,}.")


def _settings(mqtt: BrokerOptions) -> dict[str, str]:
    """The options that reach this broker again, but never its password."""
    files = {"broker_ca": mqtt.ca, "broker_cert": mqtt.certificate, "broker_key": mqtt.key}
    settings = {
        "broker": f"{mqtt.parts.scheme}://{mqtt.parts.netloc.rpartition('@')[2]}{mqtt.parts.path}",
        "broker_user": mqtt.username or unquote(mqtt.parts.username or ""),
        **{key: str(path.resolve()) for key, path in files.items() if path},
        "state": "wheeltap-state",
    }
    return {key: value for key, value in settings.items() if value}
