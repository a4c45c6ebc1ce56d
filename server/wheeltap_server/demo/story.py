"""What the demo does and tells. Each step waits until an MQTT subscriber and the server saw it."""

import msgspec
from rich.console import Console

from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import HOUR, SECOND, wall_time
from wheeltap_proto.traffic import UNKNOWN
from wheeltap_server.api import operations as ops
from wheeltap_server.api.client import Client
from wheeltap_server.api.views import JobView, VersionView
from wheeltap_server.demo.flows import SCANNER, Network
from wheeltap_server.demo.plant import NETWORK, PUMP, TOPIC_OF, Onlooker, Plant
from wheeltap_server.demo.pump import HIGH_FLOW, LOW_FLOW, USUAL, Pump, write_csv
from wheeltap_server.demo.stage import Stage
from wheeltap_server.tables.options import TableOptions

AGENT_OF = {PUMP: "demo-pump-house", NETWORK: "demo-control-room"}
PLANT_TIME = HOUR  # how far the story winds the plant forward, at most

_FAULT = {"pressure": 0.4}  # bar: about a tenth, and hardly outside the sensor's usual range
_FAULT_AGAIN = {"pressure": 0.6}
_FAULT_NAME = "pressure sensor offset"
_LOW_FLOW_SECONDS = 600  # enough to learn from


class Story:
    def __init__(self, stage: Stage, server: Client, plant: Plant, onlooker: Onlooker) -> None:
        self._stage = stage
        self._server = server
        self._plant = plant
        self._onlooker = onlooker
        self._console = Console(highlight=False, markup=False, soft_wrap=True)
        self._seen: set[str] = set()
        self.surprises: list[str] = []

    def tell(self) -> None:
        self._learn_normal()
        self._heading("A fault: the pressure sensor reads 0.4 bar too high")
        first = self._fault(_FAULT)
        self._name(first)
        self._learn_new_mode()
        self._heading("Both modes are quiet now")
        self._run(200)
        self._plant.pump.mode = USUAL
        self._run(200)
        self._expect_quiet(PUMP, "200 s in each mode")
        self._heading("The fault comes back, at 0.6 bar. It is still caught, and has its name")
        self._expect_recognised(self._fault(_FAULT_AGAIN), first)
        self._heading(f"{SCANNER} scans the network")
        self._expect_quiet(NETWORK, "all the normal traffic so far")
        self._plant.begin_scan()
        self._run(10)
        if self._incident(NETWORK).class_ != "scan":
            self._surprise("the scan was not named")

    def hand_over(self) -> None:
        """Catch up with the clock, and leave the user an incident to judge."""
        self._heading("Your turn: the pump has just gone to low flow. Is that normal?")
        self._run(max(0, (wall_time() - self._plant.pump.time) // SECOND - _LOW_FLOW_SECONDS))
        self._plant.pump.mode = LOW_FLOW
        self._run(_LOW_FLOW_SECONDS)
        self._incident(PUMP)

    def _learn_normal(self) -> None:
        self._heading("Normal is learned on Ray: a VAE for the pump, a VLSTM for the network")
        start = self._plant.pump.time - 2 * HOUR
        samples, flows = self._stage.folder / "usual.csv", self._stage.folder / "flows.log"
        write_csv(samples, Pump(start).samples(HOUR // SECOND))
        labelled = Network(labelled=True).history(start / SECOND)
        flows.write_bytes(msgspec.json.Encoder().encode_lines(labelled))
        histories = {
            PUMP: self._server.upload_all([samples], TableOptions()),
            NETWORK: self._server.upload_all([flows], TableOptions(label="label")),
        }
        samples.unlink()
        entries = tuple(
            ops.AssetEntry(
                AssetConfig(name=asset, topics=(TOPIC_OF[asset],), publish_scores=asset == PUMP),
                AGENT_OF[asset],
                history,
            )
            for asset, history in histories.items()
        )
        for job in self._server.perform(ops.ApplyAssets(entries)):
            self._deployed(job)
        self._plant.start()
        self._run(200)
        self._expect_quiet(PUMP, "200 s of normal running")

    def _fault(self, offsets: dict[str, float]) -> Incident:
        """As the server has it in the end."""
        self._plant.pump.offsets = offsets
        self._run(60)
        incident = self._incident(PUMP)
        if [evidence.name for evidence in incident.signals[:1]] != list(offsets):
            self._surprise("the incident does not name the pressure first")
        self._plant.pump.offsets = {}
        self._run_until_closed(incident)
        return self._stored(PUMP)[incident.id]

    def _name(self, incident: Incident) -> None:
        self._heading("The operator finds the cause, and names it. A VLSTM learns that on Ray")
        self._say(f'$ wheeltap incident confirm {incident.id} --name "{_FAULT_NAME}"')
        fault = self._server.perform(ops.ConfirmIncident(incident.id, fault_name=_FAULT_NAME))
        assert fault.job
        self._deployed(self._server.perform(ops.GetJob(fault.job)))

    def _expect_recognised(self, incident: Incident, first: Incident) -> None:
        if incident.earlier_case and incident.earlier_case.incident == first.id:
            named = f"{incident.class_} ({incident.probability:.0%})"
            self._say(f"it was named {named}, like incident {first.id}")
        else:
            self._surprise("the fault was not recognised")

    def _learn_new_mode(self) -> None:
        self._heading("A new operating mode: high flow")
        self._plant.pump.mode = HIGH_FLOW
        self._run(900)
        incident = self._incident(PUMP)
        if incident.class_ != UNKNOWN:
            self._surprise(f"the new mode was taken for {incident.class_}")
        self._heading('The operator says "this is normal now"')
        self._say(f"$ wheeltap incident accept {incident.id} --regime high-flow")
        self._say("The first training file is deleted, so replay must stand in for it.")
        version = self._deployed(self._server.perform(ops.AcceptIncident(incident.id, "high-flow")))
        for check in version.step.verdict.checks if version.step.verdict else ():
            self._say(f"{check.subject}: {check.measure} {check.after:.1%} ({check.evidence} rows)")
        self._run_until_closed(incident)

    def _deployed(self, job: JobView) -> VersionView:
        def ended() -> JobView | None:
            latest = self._server.perform(ops.GetJob(job.id))
            return latest if latest.is_over else None

        done = self._stage.wait_for(f"job {job.id}", ended)
        if done.state != "done":
            raise WheeltapError(f"the demo's job for {job.asset} failed: {done.error}")
        version = self._server.perform(ops.ListVersions(job.asset))[-1]
        self._stage.wait_for(
            f"the agent to run version {version.number} of {job.asset}",
            lambda: (
                self._onlooker.model_of(job.asset) == version.model
                and self._server.perform(ops.GetAsset(job.asset)).is_deployed
            ),
        )
        knows = ", ".join(version.regimes + version.faults)
        self._say(
            f"{job.asset}: version {version.number} ({knows}), trained on "
            f"{done.device}, was pushed over gRPC and runs on {AGENT_OF[job.asset]}"
        )
        return version

    def _run(self, seconds: int) -> None:
        self._plant.run(seconds)
        sent = self._plant.pump.time
        self._stage.wait_for("the pump's scores", lambda: self._onlooker.pump_scored_until >= sent)

    def _incident(self, asset: str) -> Incident:
        incident = self._stage.wait_for(f"an incident on {asset}", lambda: self._unseen(asset))[0]
        self._seen.add(incident.id)
        self._stage.wait_for("the server to store it", lambda: incident.id in self._stored(asset))
        self._console.print(f"    incident {incident.id}: {incident.summary}", style="yellow")
        return incident

    def _run_until_closed(self, incident: Incident) -> None:
        self._run(200)

        def is_closed() -> bool:
            seen = (*self._onlooker.incidents(PUMP), *self._stored(PUMP).values())
            return all(each.state == "closed" for each in seen if each.id == incident.id)

        self._stage.wait_for("the incident to close", is_closed)
        self._say(f"incident {incident.id} has closed")

    def _expect_quiet(self, asset: str, during: str) -> None:
        reported = self._stored(asset) | {each.id: each for each in self._unseen(asset)}
        unseen = [incident for id_, incident in reported.items() if id_ not in self._seen]
        for incident in unseen:
            self._seen.add(incident.id)
            self._surprise(f"a false incident on {asset}: {incident.summary}")
        if not unseen:
            self._say(f"{asset}: no incident in {during}")

    def _unseen(self, asset: str) -> list[Incident]:
        return [each for each in self._onlooker.incidents(asset) if each.id not in self._seen]

    def _stored(self, asset: str) -> dict[str, Incident]:
        stored = self._server.perform(ops.ListIncidents(asset))
        return {each.id: each for each in stored if each.kind != "data"}

    def _surprise(self, what: str) -> None:
        self.surprises.append(what)
        self._console.print(f"    unexpected: {what}", style="red")

    def _heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def _say(self, text: str) -> None:
        self._console.print(f"    {text}")
