"""Forms hold every option of the commands, and advice on a page names no command."""

import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support import staged_fleet as staged
from wheeltap_edge.cli.parameters import expand
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.payloads import Dialect, PayloadOptions
from wheeltap_server import fleet
from wheeltap_server.api.operations import Command
from wheeltap_server.console.advice import ON_A_PAGE, advice
from wheeltap_server.console.forms import read_form, texts_of
from wheeltap_server.fleet.access.audit import SENTENCES
from wheeltap_server.tables.options import TableOptions

NAMES = st.text('ab ,"é', min_size=1, max_size=6).filter(lambda text: text == text.strip())


def test_each_form_has_all_the_options_of_its_command(console):
    console.run(staged.add_asset, "pump", "gateway")
    visitor = console.signed_in("operator")
    for path, kinds in {
        "/setup": (AssetConfig, TableOptions),
        "/assets/pump/settings": (AssetConfig,),
        "/assets/pump/upload": (TableOptions,),
    }.items():
        inputs, flags = re.findall(r' name="([\w-]+)"', visitor.get(path).text), {}
        for kind in kinds:
            expand(kind, flags)
        assert [flag for flag in flags if inputs.count(flag) != 1] == []


@given(st.lists(NAMES, max_size=3).map(tuple), st.dictionaries(NAMES, NAMES, max_size=2))
def test_settings_that_are_saved_unchanged_stay_the_same(names, renames):
    payload = PayloadOptions(ignore=names, rename=renames, hold=True, dialect=Dialect(time="t"))
    config = AssetConfig(name="pump", topics=names, payload=payload, sources=("toy:1",))
    assert read_form(AssetConfig, texts_of(config), config) == config
    cleared = read_form(AssetConfig, texts_of(config) | {"hold": ""}, config)
    assert cleared.payload == replace(payload, hold=False)


def test_advice_names_a_button_wherever_there_is_one():
    source = "".join(path.read_text() for path in Path(fleet.__file__).parent.rglob("*.py"))
    advised = set(re.findall(r"`wheeltap ([a-z ]+)`", source))
    assert advised - ON_A_PAGE.keys() <= {"backup", "inspect", "restore", "train", "user link"}
    assert advice("give --time-format, not --ray") == "give “Time format”, not --ray"


def test_the_audit_log_has_a_sentence_for_every_command():
    assert {kind.name() for kind in Command.__subclasses__()} <= SENTENCES.keys()


def test_a_form_whose_files_were_lost_does_not_start_a_baseline_in_their_place(console):
    visitor = console.signed_in("operator")
    fields = {"name": "pump", "topic": "t", "agent": "gw", "draft": "lost", "kept-files": "true"}
    again = visitor.submit("/do/add-asset", fields | {"back": "/setup"}).headers["Location"]
    assert "choose them again" in visitor.get(again.partition("#")[0]).text
    assert not console.fleet.assets.records
