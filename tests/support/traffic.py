"""Simulated flows, and models of them that the tests share."""

from itertools import islice

import msgspec

from tests.support.shared import shared_model
from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.formats.flows import FlowDecoder
from wheeltap_proto.training import TrainOptions
from wheeltap_server.demo.flows import Network
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import train

START = 1_767_340_800.0


def first(count, flows):
    return list(islice(flows, count))


def as_lines(flows):
    return msgspec.json.Encoder().encode_lines(flows)


def as_dataset(flows, name="plant"):
    records = FlowDecoder(carry=["label"]).decode([Message(name, as_lines(flows), 0)]).readings
    return Dataset(name, records, records.texts.pop("label", None))


def as_records(flows):
    return as_dataset(flows).readings


@shared_model
def labelled_model():
    """It knows scans and floods."""
    return train([as_dataset(Network(labelled=True).history(START, 3000))], TrainOptions())


@shared_model
def unlabelled_model():
    return train([as_dataset(first(2500, Network().normal(START)))], TrainOptions())
