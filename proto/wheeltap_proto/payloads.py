"""How an asset's payloads are to be read."""

from msgspec import Struct


class PayloadOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    timezone: str = "UTC"  # of times that name no zone
