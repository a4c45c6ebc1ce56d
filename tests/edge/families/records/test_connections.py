import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wheeltap_edge.families.records.connections import COUNTS, WINDOW, RecentConnections
from wheeltap_edge.families.records.spec import Endpoints
from wheeltap_edge.readings import Records
from wheeltap_proto.times import SECOND

ENDS = Endpoints(source="from", destination="to", port="port")


def timed(times):
    return Records(len(times), np.array(times, np.int64), {}, {})


@given(
    st.lists(st.tuples(st.integers(0, 40), *[st.sampled_from("abc")] * 3), min_size=1, max_size=30)
)
def test_counts_equal_those_of_a_plain_search(flows):
    pauses, *columns = zip(*flows, strict=True)
    times = np.cumsum(pauses) * SECOND
    texts = dict(zip(("from", "to", "port"), np.array(columns, object), strict=True))
    counts = RecentConnections(ENDS).count(Records(len(flows), times, {}, texts), times.tolist())
    for row, (_, source, host, port) in enumerate(flows):
        recent = [flows[at] for at in range(row + 1) if times[row] - times[at] < WINDOW]
        own = [flow for flow in recent if flow[1] == source]
        assert [counts.numbers[name][row] for name in COUNTS] == [
            len(own),
            len({flow[2] for flow in own}),
            len({flow[3] for flow in own}),
            len({flow[1] for flow in recent if flow[2:] == (host, port)}),
        ]
