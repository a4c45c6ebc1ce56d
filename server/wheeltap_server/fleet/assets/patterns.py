"""The assets that a pattern has found."""

from wheeltap_proto.assets import PLACEHOLDER
from wheeltap_server.fleet.assets.registry import AssetRecord, Assets


def members_of(assets: Assets, pattern: AssetRecord) -> dict[str, AssetRecord]:
    """By topic level, those that follow it: nobody has changed their settings since."""
    others = assets.of_agent(pattern.agent) if pattern.config.is_pattern else []
    return {
        level: each
        for each in others
        if (level := level_of(each, pattern)) is not None
        and each.config == pattern.config.member(level)
    }


def level_of(asset: AssetRecord, pattern: AssetRecord) -> str | None:
    """The topic level at which a pattern would find an asset of this name."""
    position = pattern.config.topics[0].split("/").index(PLACEHOLDER)
    levels = (level for topic in asset.config.topics for level in topic.split("/")[position:][:1])
    found = (level for level in levels if pattern.config.member(level).name == asset.name)
    return None if asset.config.is_pattern else next(found, None)


def with_members(assets: Assets, asset: AssetRecord) -> dict[str, list[AssetRecord]]:
    """By lineage, since a member that learned from its own baseline has its own. It comes first."""
    groups = {asset.lineage: [asset]}
    for member in members_of(assets, asset).values():
        groups.setdefault(member.lineage, []).append(member)
    return groups
