"""Parts that are found by name: model families, trainers, sources, decoders and sinks."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pkgutil import resolve_name
from typing import Generic, TypeVar

from wheeltap_proto.errors import WheeltapError

T = TypeVar("T")


class Registry(Generic[T]):
    """Each entry reads `module:attribute`, and is imported when it is first needed.

    Another installed package adds to it with an entry point in the group `wheeltap.NAME`.
    """

    def __init__(self, name: str, built_in: Mapping[str, str]) -> None:
        self._name = name
        self._built_in = built_in

    def __iter__(self) -> Iterator[str]:
        yield from self._built_in
        yield from (name for name in self._installed if name not in self._built_in)

    def __getitem__(self, name: str) -> T:
        if not (place := self._built_in.get(name) or self._installed.get(name)):
            raise WheeltapError(
                f"{name!r} is not among the {self._name} installed here ({', '.join(self)}): "
                "check its spelling, or install the package that brings it"
            )
        part: T = resolve_name(place)
        return part

    @cached_property
    def _installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points  # it takes a tenth of a command's start

        return {entry.name: entry.value for entry in entry_points(group=f"wheeltap.{self._name}")}
