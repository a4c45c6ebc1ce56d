"""The TOML file of a server's assets, which a site can keep in git."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from wheeltap_edge.cli.command import read_asset_tables
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.options import TableOptions


class ListedAsset(Struct, frozen=True):
    config: AssetConfig  # the keys of its table that its agent has a use for
    agent: str
    history: tuple[str, ...] = ()  # relative to the file
    table: TableOptions = TableOptions()
    model_of: str | None = None


_SERVER_KEYS = ListedAsset.__struct_fields__[1:]


def read_asset_file(path: Path, default_agent: str | None) -> list[ListedAsset]:
    defaults = {"agent": default_agent} if default_agent else {}
    listed = [_listed(defaults | table, path) for table in read_asset_tables(path)]
    if not listed:
        raise WheeltapError(f"{path} lists no assets: write each under an [[assets]] heading")
    return listed


def _listed(table: dict[str, Any], path: Path) -> ListedAsset:
    rest = {key: value for key, value in table.items() if key not in _SERVER_KEYS}
    config = AssetConfig.from_table(rest, str(path))
    if "agent" not in table:
        raise WheeltapError(f"{path} names no agent for {config.name!r}: add one, or give --agent")
    try:
        return msgspec.convert(table | {"config": config}, ListedAsset)
    except msgspec.ValidationError as error:
        raise WheeltapError(f"{path}, asset {config.name!r}: {error}") from error
