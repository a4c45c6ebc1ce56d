"""The topics that agents publish on. They publish nowhere else unless told to."""

from dataclasses import dataclass

from wheeltap_proto.assets import is_name
from wheeltap_proto.errors import WheeltapError


@dataclass(frozen=True)
class Topics:
    prefix: str = "wheeltap"

    def __post_init__(self) -> None:
        if not all(map(is_name, self.prefix.split("/"))):
            raise WheeltapError(
                f"{self.prefix!r} cannot begin a topic: write it like site/wheeltap"
            )

    def incident(self, asset: str) -> str:
        return f"{self.prefix}/assets/{asset}/incident"

    def state(self, asset: str) -> str:
        return f"{self.prefix}/assets/{asset}/state"

    def score(self, asset: str) -> str:
        return f"{self.prefix}/assets/{asset}/score"

    def agent_status(self, agent: str) -> str:
        return f"{self.prefix}/agents/{agent}/status"

    def is_ours(self, topic: str) -> bool:
        return topic.startswith((f"{self.prefix}/assets/", f"{self.prefix}/agents/"))
