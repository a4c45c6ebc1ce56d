"""Writing each change in an agent's health to its log, once."""

import logging

from wheeltap_proto.health import AgentHealth

log = logging.getLogger(__name__)


class HealthLog:
    def __init__(self) -> None:
        self._problems: set[str] = set()
        self._models: dict[str, str | None] = {}

    def tell_changes(self, health: AgentHealth) -> None:
        problems = set(health.all_problems())
        for state in health.assets:
            if state.model != self._models.get(state.asset, ""):
                doing = f"scoring with model {state.model}" if state.model else "has no model yet"
                log.info("%s: %s", state.asset, doing)
        for problem in sorted(problems - self._problems):
            log.warning("%s", problem)
        if self._problems and not problems:
            log.info("no problems remain")
        self._problems = problems
        self._models = {state.asset: state.model for state in health.assets}
