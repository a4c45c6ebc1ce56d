from wheeltap_edge.uplink.session import Session
from wheeltap_proto.v1.fleet_pb2 import FromAgent, IncidentBatch


def test_health_that_waits_is_replaced_and_keeps_its_place():
    session, incidents = Session(), FromAgent(incidents=IncidentBatch(incident_json=[b"{}"]))
    for message in (FromAgent(health_json=b"1"), incidents, FromAgent(health_json=b"2")):
        session.put(message)
    outgoing = iter(session)
    sent = next(outgoing)
    session.put(FromAgent(health_json=b"3"))
    session.close()
    assert [sent, *outgoing] == [
        FromAgent(health_json=b"2"),
        incidents,
        FromAgent(health_json=b"3"),
    ]
