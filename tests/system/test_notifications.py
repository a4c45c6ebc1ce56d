"""An e-mail reaches a real SMTP server, although it was down when the incident came."""

import email
import email.policy
from contextlib import contextmanager

from aiosmtpd.controller import Controller

from tests.support.processes import Server, error_line
from tests.support.stand_in import StandIn, admitted, assign, incident_of
from tests.support.waiting import eventually, free_port
from wheeltap_server.api import operations as ops


@contextmanager
def mailbox(port):
    mails = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            mails.append(
                (envelope.rcpt_tos, mail["Subject"], mail.get_body(["plain"]).get_content())
            )
            return "250 OK"

    controller = Controller(Handler(), hostname="127.0.0.1", port=port, ready_timeout=30)
    controller.start()
    try:
        yield mails
    finally:
        controller.stop()


def test_a_mail_waits_out_an_outage_and_a_restart(tmp_path):
    port = free_port()
    url = f"mailto://127.0.0.1:{port}?from=wheeltap@plant.test&to=kim@plant.test"
    with Server(tmp_path / "server", "--console-url", "https://plant.test", trains=False) as server:
        assign(server, "pump", "gw")
        server.ask("recipient", "add", "kim", "--url", url, "--asset", "pump")
        assert "did not reach kim" in error_line(server.attempt("recipient", "test", "kim"))
        with StandIn(server, admitted(server, "gw")) as agent:
            agent.report(incident := incident_of("pump", summary="<b>amps</b> is high"))
        eventually(
            lambda: "of kim is failing" in " ".join(server.perform(ops.GetServer()).problems)
        )
        server.kill()
        server.start()
        with mailbox(port) as mails:
            [(to, subject, body)] = eventually(lambda: list(mails))
            eventually(lambda: server.ask("recipient", "list")[0]["waiting"] == 0)
        assert (len(mails), to, subject) == (1, ["kim@plant.test"], "Medium: 1 incident on pump")
        assert "pump: <b>amps</b> is high" in body
        assert f"https://plant.test/incidents/{incident.id}" in body
        assert "kim@plant.test" not in server.log
