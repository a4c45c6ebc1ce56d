from tests.server.console.test_pages import MARKUP, Page
from tests.support import staged_fleet as staged
from tests.support.site import (
    EVENT,
    HMI,
    LAPTOP,
    NEW,
    OTHER_PLC,
    PLC,
    flow,
    incidents_of,
    model_of,
    request,
    usual,
)


def test_a_networks_hosts_and_conversations_are_shown_and_logged_text_stays_text(console):
    model = model_of(
        [*usual(), flow(EVENT, MARKUP, PLC, 80, service=MARKUP), request(EVENT, func=MARKUP)]
    )
    [write] = incidents_of(model, [request(EVENT, NEW, func="WRITE_SINGLE_COIL")])
    console.run(staged.connect_agent, "gateway")
    console.run(staged.add_asset, "net", "gateway", model)
    console.run(staged.report, write)
    visitor = console.signed_in("viewer")
    assert "/assets/net/inventory" in Page(visitor.get("/assets/net")).links
    whole, one = (
        Page(visitor.get("/assets/net/inventory", **choice)) for choice in ({}, {"host": OTHER_PLC})
    )
    for words in (
        f"{HMI} master",
        f"{PLC} controller",
        "modbus write",
        "WRITE_SINGLE_COIL unit 1: 0",
        MARKUP,
    ):
        assert words in whole.text
    assert "xss" not in whole.names
    assert (HMI in one.text, LAPTOP in one.text) == (True, False)
    assert (
        f"{NEW} {OTHER_PLC} tcp 502 WRITE_SINGLE_COIL"
        in Page(visitor.get(f"/incidents/{write.id}")).text
    )
