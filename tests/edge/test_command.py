"""Commands take their options from the structs that hold them."""

from typing import Annotated

from msgspec import Struct
from typer.testing import CliRunner

from wheeltap_edge.cli.command import App
from wheeltap_proto.options import Option
from wheeltap_proto.payloads import PayloadOptions


class Tuning(Struct):
    limits: Annotated[tuple[str, ...], Option("Must hold.", "CONDITION", flag="limit")] = ()
    timezone: Annotated[str | None, Option()] = None
    internal: int = 7


def test_a_marked_field_is_an_option_and_fields_of_one_name_share_it(tmp_path):
    app, seen = App("Test."), []

    def command(tuning: Tuning, payload: PayloadOptions) -> None:
        seen.append((tuning, payload))

    app.add(command, configurable=True)
    (tmp_path / "c.toml").write_text('limit = "a < 1"')
    given = ["--config", str(tmp_path / "c.toml"), "--rename", "ns=2;s=F=flow"]
    CliRunner().invoke(app, given, env={"WHEELTAP_TIMEZONE": "Asia/Tokyo"})
    assert seen[-1] == (
        Tuning(("a < 1",), "Asia/Tokyo"),
        PayloadOptions(timezone="Asia/Tokyo", rename={"ns=2;s=F": "flow"}),
    )
    shown = CliRunner().invoke(app, ["--help"]).output
    assert "Must hold." in shown
    assert "internal" not in shown
