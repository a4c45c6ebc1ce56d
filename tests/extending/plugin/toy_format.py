"""Lines such as `@1767340800000000 flow:30.5 head:2.9`."""

import numpy as np

from wheeltap_edge.formats.decoder import Decoded, Format
from wheeltap_edge.readings import Samples, join


class PairsDecoder:
    def __init__(self, asset, names):
        pass

    def decode(self, messages):
        return Decoded(join([_row(*m.payload[1:].decode().split()) for m in messages]))

    def snapshot(self):
        return b""

    def restore(self, snapshot):
        pass


def _row(time, *pairs):
    names, values = zip(*(pair.split(":") for pair in pairs), strict=True)
    return Samples(names, np.array([int(time)]), np.array([values], float))


FORMAT = Format(Samples, PairsDecoder, lambda _asset, message: message.payload.startswith(b"@"))
