"""An agent played by the test, so that it can say what a real one would not."""

from queue import SimpleQueue

import grpc
import msgspec
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from wheeltap_edge.families.registry import FAMILIES
from wheeltap_edge.uplink.identity import channel_for
from wheeltap_proto.assets import AssetConfig, Assignment
from wheeltap_proto.compatibility import SETTINGS, Capabilities
from wheeltap_proto.credentials import Credentials, new_key
from wheeltap_proto.health import AgentHealth, AssetState
from wheeltap_proto.incident import Incident, incident_id
from wheeltap_proto.manifest import FORMAT, PIPELINE
from wheeltap_proto.times import to_datetime
from wheeltap_proto.v1.fleet_pb2 import CertificateRequest, FromAgent, Hello, IncidentBatch
from wheeltap_proto.v1.fleet_pb2_grpc import FleetStub
from wheeltap_server.api.operations import ApplyAssets, AssetEntry, CreateToken, ImportModel

TODAY = Capabilities(FORMAT, PIPELINE, frozenset(FAMILIES), SETTINGS)


def hello(capabilities=TODAY):
    return Hello(capabilities_json=msgspec.json.encode(capabilities) if capabilities else b"")


def dial(server, credentials):
    return channel_for(f"127.0.0.1:{server.port}", credentials)


def fleet_of(server, credentials):
    return FleetStub(dial(server, credentials))


def request_for(key, subject=None):
    csr = x509.CertificateSigningRequestBuilder(subject or x509.Name([])).sign(key, hashes.SHA256())
    return CertificateRequest(csr_pem=csr.public_bytes(serialization.Encoding.PEM))


def token_for(server, name, valid_for="1h"):
    return Credentials.from_token(server.perform(CreateToken(name, valid_for)))


def join(server, token, key=None, subject=None):
    key = key or new_key()
    answer = fleet_of(server, token).Join(request_for(key, subject), timeout=30)
    return Credentials(key, x509.load_pem_x509_certificate(answer.pem), token.ca)


def admitted(server, name):
    return join(server, token_for(server, name))


def assign(server, asset, agent, model=None, topic=None):
    config = AssetConfig(name=asset, topics=(topic or f"plant/{asset}",))
    server.perform(ApplyAssets((AssetEntry(config, agent),)))
    if model:
        server.perform(ImportModel(asset, server.client.upload(model)))


def refusal_of(call):
    """The code and the words with which a call fails."""
    with pytest.raises(grpc.RpcError) as failure:
        call()
    return f"{failure.value.code().name}: {failure.value.details()}"


def incident_of(asset, second=0, **changes):
    start = second * 1_000_000
    usual = {"id": incident_id(asset, "process", start), "revision": 1, "state": "open"}
    return Incident(asset=asset, kind="process", **usual | {"start": to_datetime(start)} | changes)


def state_of(asset, **changes):
    usual = {"agent": "anyone", "time": to_datetime(0), "status": "normal"}
    return AssetState(asset=asset, **usual | changes)


def health_of(*states):
    health = AgentHealth(release="0", pipeline=PIPELINE, assets=states)
    return FromAgent(health_json=msgspec.json.encode(health))


class StandIn:
    """Holds a stream open. By the time it is made, it has its models and its assignment."""

    def __init__(self, server, credentials, then=()):
        self._outgoing = SimpleQueue()
        self._fleet = fleet_of(server, credentials)
        self.call = self._fleet.Connect(self._messages(then), timeout=120)
        self.models = set()
        while (message := next(self.call)).HasField("model"):
            self.models.add(message.model.version)
        assignment = msgspec.json.decode(message.assignment_json, type=Assignment)
        self.assets = [assigned.config.name for assigned in assignment]

    def send(self, message):
        """Return once the server has dealt with it."""
        self._outgoing.put(message)
        self.report()

    def report(self, *incidents):
        contents = [
            each if isinstance(each, bytes) else msgspec.json.encode(each) for each in incidents
        ]
        self._outgoing.put(FromAgent(incidents=IncidentBatch(incident_json=contents)))
        next(message for message in self.call if message.HasField("stored"))

    def _messages(self, first):
        yield FromAgent(hello=hello())
        yield from first
        yield from iter(self._outgoing.get, None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._outgoing.put(None)
        self.call.cancel()
