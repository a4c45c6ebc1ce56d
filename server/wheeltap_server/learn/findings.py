"""Findings: the sentences in which training tells the user what it found and did."""

from collections.abc import Iterable

from wheeltap_proto.model import Model


class LeftOut(str):
    """A finding about data that was not learned. A report lists those of every step."""

    __slots__ = ()


def with_findings(model: Model, before: Iterable[str] = (), after: Iterable[str] = ()) -> Model:
    """Around those that it has."""
    manifest = model.manifest
    own = (LeftOut(text) if text in manifest.left_out else text for text in manifest.findings)
    findings = [*before, *own, *after]
    left_out = tuple(str(text) for text in findings if isinstance(text, LeftOut))
    return model.with_manifest(findings=tuple(map(str, findings)), left_out=left_out)
