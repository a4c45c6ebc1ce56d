"""Refusals that only a server gives."""

from wheeltap_proto.errors import WheeltapError


class ChangedError(WheeltapError):
    """What an order was given for is no longer so."""


class StoreError(WheeltapError):
    """The server cannot write its database. Nobody who asked is to blame."""
