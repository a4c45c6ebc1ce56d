"""Finding a cycle's id or step in a message, where it comes as text."""

from functools import lru_cache

from wheeltap_edge.blocks.markers import marker_value
from wheeltap_edge.formats.limits import MAX_NAME_LENGTH
from wheeltap_edge.formats.mapper import Found
from wheeltap_edge.names import Renamer, fold
from wheeltap_proto.assets import AssetConfig


class TextMarker:
    """Any other text is a bad value."""

    def __init__(self, asset: AssetConfig) -> None:
        marker = (asset.training.cycle or "").strip()
        self.names = (marker,) if marker else ()
        self._folded, self._rename = fold(marker), Renamer(asset.payload.rename)
        self._is_at = lru_cache(maxsize=1024)(self._is_named)

    def to_numbers(self, topic: str, found: list[Found]) -> bool:
        """Swap its texts for numbers, and say whether there was one."""
        has_text = False
        for sample in found if self.names else ():
            for at, (key, value, stamp) in enumerate(sample.cells):
                path = f"{topic}/{sample.source}{key}".rstrip("/")[-MAX_NAME_LENGTH:]
                if isinstance(value, str) and self._is_at(path):
                    sample.cells[at] = key, marker_value(value[:MAX_NAME_LENGTH]), stamp
                    has_text = True
        return has_text

    def _is_named(self, path: str) -> bool:
        """A signal is named by its key, with as much of its device and topic as it needs."""
        levels = path.split("/")
        names = ("/".join(levels[first:]) for first in range(len(levels)))
        return self._folded in map(fold, self._rename.all(names))
