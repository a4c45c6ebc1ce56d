"""Fetching an asset's rows from its agent."""

import asyncio

import pytest

from tests.support import history
from tests.support import staged_fleet as staged
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.fleet.agents.links import EARLIEST, LATEST


def test_the_limit_is_on_what_rows_take_in_memory_however_compactly_they_came(fleet):
    def fetched(rows):
        staged.connect_agent(fleet, "gateway", history.plant(rows, signals=128))
        return asyncio.run(fleet.links.rows("gateway", "pump", EARLIEST, LATEST, 1 << 20))

    assert len(fetched(1000)) == 1000
    with pytest.raises(WheeltapError, match="over 1 MB of rows"):
        fetched(1100)
