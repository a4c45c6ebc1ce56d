"""Holding every later model to the faults that operators have confirmed."""

from collections.abc import Iterable

from wheeltap_edge.families.registry import open_detector, takes
from wheeltap_edge.readings import unpack
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import UpdateRefusedError
from wheeltap_proto.model import Model
from wheeltap_server.fleet.jobs.task import Excerpt


def require_still_caught(faults: Iterable[Excerpt], *, before: Model, after: Model) -> None:
    for fault in faults:
        if _catches(before, fault) and not _catches(after, fault):
            raise UpdateRefusedError(
                f"the new model would miss {fault.name}, so the old one stays: leave the faulty "
                "rows out, or take the fault back with `wheeltap fault withdraw`"
            )


def _catches(model: Model, fault: Excerpt) -> bool:
    readings = unpack(fault.readings)
    if not takes(model.manifest.kind, readings):
        return False
    detector = open_detector(model, AssetConfig(name="check"))
    reports = [*detector.feed(readings).incidents, *detector.finish().incidents]
    return any(report.kind != "data" for report in reports)
