"""An agent that follows a flow log, with a real broker."""

from tests.support.processes import Agent, latest_state
from tests.support.traffic import START, as_dataset, as_lines, first, labelled_model
from tests.support.waiting import eventually
from wheeltap_proto.assets import AssetConfig
from wheeltap_server.backtest import backtest
from wheeltap_server.demo.flows import Network, merge


def test_a_kill_and_a_rotation_amid_a_scan_change_nothing(broker, tmp_path):
    network = Network(seed=1)
    flows = first(3600, merge(network.normal(START), iter(first(600, network.scan(START + 10)))))
    model, log = tmp_path / "plant.wtm", tmp_path / "conn.log"
    labelled_model().save(model)
    [wanted] = backtest(
        labelled_model(), as_dataset(flows), asset=AssetConfig(name="net")
    ).incidents
    subscriber = broker.client("wheeltap/#")

    def closed():
        reports = subscriber.json("wheeltap/assets/net/incident")
        return [report for report in reports if report["state"] == "closed"]

    log.write_bytes(as_lines(flows[:300]))
    options = "--model", model, "--asset", "net", "--follow", log
    with Agent(tmp_path / "agent", broker.url, *options) as agent:
        latest_state(subscriber, "net", scored=300)
        agent.kill()
        with log.open("ab") as file:
            file.write(as_lines(flows[300:500]))
        log.rename(tmp_path / "conn.log.1")
        log.write_bytes(as_lines(flows[500:]))
        agent.start()
        report = eventually(closed)[0]
    assert (report["id"], report["class"]) == (wanted.id, "scan")
    assert report["traffic"]["count"] == wanted.traffic.count
    assert {r["id"] for r in subscriber.json("wheeltap/assets/net/incident")} == {wanted.id}
