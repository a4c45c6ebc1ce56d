"""The TOML file of a server's assets, which a site can keep in git."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from wheeltap_edge.cli.command import read_asset_tables
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.options import TableOptions


class _ServerKeys(Struct):
    """The keys of an asset's table that its agent has no use for."""

    agent: str
    history: tuple[str, ...] = ()
    table: TableOptions = TableOptions()
    model_of: str | None = None


class ListedAsset(Struct, frozen=True):
    config: AssetConfig
    agent: str
    history: list[Path]
    table: TableOptions
    model_of: str | None


def read_asset_file(path: Path, default_agent: str | None) -> list[ListedAsset]:
    defaults = {"agent": default_agent} if default_agent else {}
    listed = [_listed(defaults | table, path) for table in read_asset_tables(path)]
    if not listed:
        raise WheeltapError(f"{path} lists no assets: write each under an [[assets]] heading")
    return listed


def _listed(table: dict[str, Any], path: Path) -> ListedAsset:
    rest = {key: value for key, value in table.items() if key not in _ServerKeys.__struct_fields__}
    config = AssetConfig.from_table(rest, str(path))
    if "agent" not in table:
        raise WheeltapError(f"{path} names no agent for {config.name!r}: add one, or give --agent")
    try:
        keys = msgspec.convert(table, _ServerKeys)
    except msgspec.ValidationError as error:
        raise WheeltapError(f"{path}, asset {config.name!r}: {error}") from error
    history = [path.parent / file for file in keys.history]
    return ListedAsset(config, keys.agent, history, keys.table, keys.model_of)
