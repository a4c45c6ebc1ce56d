"""A day at a plant with every feature on, for test_confinement.py to run in a namespace.

It leaves in its folder the logs, and `topics`: all that appeared on the broker.
"""

import http.client
import os
import ssl
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer

from tests.support.certificates import Certificates, write_passwords
from tests.support.mosquitto import Mosquitto
from tests.support.namespaces import OWN_ADDRESS as HOST
from tests.support.processes import WHEELTAP, Agent, Server, run
from tests.support.pump import START, new_pump, with_faults
from tests.support.waiting import eventually
from wheeltap_server.api import operations as ops
from wheeltap_server.api.users import AddUser, CreateApiToken
from wheeltap_server.demo.pump import Pump, write_csv

BROKER, SERVER, CONSOLE, METRICS, WEBHOOK = PORTS = 8883, 7461, 7460, 9464, 8443
PROXY = 3128  # named in the environment, as for other programs
SECRET = "not-for-any-log"


@contextmanager
def webhook(certificate, key):
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    with TCPServer((HOST, WEBHOOK), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield posts
        server.shutdown()


def fetch(connection, path, token=""):
    with closing(connection):
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        assert connection.getresponse().status == 200, path


def succeed(*command):
    result = run(*command)
    assert result.returncode == 0, result.stderr


def main(folder):
    os.environ.update(dict.fromkeys(["http_proxy", "https_proxy"], f"http://{HOST}:{PROXY}"))
    certificates, secret = Certificates(folder), folder / "secret"
    certificate, key = certificates.issue("plant", HOST)
    secret.write_text(SECRET)
    listener = (
        f"allow_anonymous true\nlistener {BROKER} {HOST}\ncertfile {certificate}\nkeyfile {key}\n"
        f"password_file {write_passwords(folder, gateway=SECRET)}"
    )
    url = f"mqtts://gateway:{SECRET}@{HOST}"
    mqtt = "--broker", url, "--broker-ca", certificates.ca
    serving = (
        *("--listen", HOST, "--console", HOST, "--log-format", "json"),
        *("--webhook", f"https://user:{SECRET}@{HOST}:{WEBHOOK}/{SECRET}"),
        *("--webhook-ca", certificates.ca, "--webhook-secret-file", secret),
    )
    with (
        Mosquitto(folder / "mosquitto", listener) as broker,
        webhook(certificate, key) as posts,
        Server(folder / "server", *serving) as server,
    ):
        onlooker = broker.client("#")
        options = "--server", HOST, "--metrics", f"{HOST}:{METRICS}", "--publish-scores", *mqtt
        token = server.perform(ops.CreateToken("gateway"))
        with Agent(folder / "agent", url, *options, WHEELTAP_TOKEN=token):
            learn_and_alarm(server, mqtt, folder)
            eventually(lambda: posts)
            look_in(server)
        (folder / "topics").write_text("\n".join({each.topic for each in onlooker.messages}))


def learn_and_alarm(server, mqtt, folder):
    history = write_csv(folder / "usual.csv", Pump(START).samples(2000))
    server.add_asset("pump", "gateway", "--history", history, "--wait")
    today = write_csv(folder / "today.csv", with_faults(new_pump(), faulty=300))
    succeed(*WHEELTAP, "replay", today, *mqtt, "--topic", "plant/pump")
    query = ops.ListIncidents(kind="process", state="closed")
    [incident, *_] = eventually(lambda: server.perform(query))
    server.ask("incident", "accept", incident.id, "--shadow", "--force", "--wait")
    succeed(*WHEELTAP, "backup", folder / "backup.zip", "--data", server.data.root)


def look_in(server):
    server.perform(AddUser("viewer", password=SECRET))
    token = server.perform(CreateApiToken("viewer"))
    trust = ssl.create_default_context(cafile=server.data.ca)
    for path in ("/sign-in", "/metrics", "/readyz", "/api/v1/incidents.csv"):
        fetch(http.client.HTTPSConnection(HOST, CONSOLE, context=trust), path, token)
    fetch(http.client.HTTPConnection(HOST, METRICS), "/metrics")
    assert SECRET not in str(server.perform(ops.ListAudit()))
    assert token not in server.log


if __name__ == "__main__":
    main(Path(sys.argv[1]))
