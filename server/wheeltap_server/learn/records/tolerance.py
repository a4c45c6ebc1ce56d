"""How odd the networks may find each known conversation before that is evidence against it.

Their false alarms fall mostly on rare conversations, each of which would then raise incidents.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from wheeltap_edge.families.records.baseline import DYNAMIC, Baseline, Conversation, Key
from wheeltap_edge.families.records.evidence import Evidence
from wheeltap_edge.families.records.rows import Row
from wheeltap_edge.families.records.spec import RecordDetection, RecordSpec
from wheeltap_server.learn.records.baseline_config import BaselineConfig


def with_usual_scores(
    baseline: Baseline, scored: Iterable[Row], spec: RecordSpec, config: BaselineConfig
) -> Baseline:
    known = {each.key for each in baseline.conversations}
    flows: defaultdict[Key, list[Row]] = defaultdict(list)
    for row in scored:
        flows[row.key if row.key in known else (*row.key[:3], DYNAMIC)].append(row)
    level, extreme = spec.detection.opening_level, spec.detection.extreme
    strict = replace(
        spec.detection, opening_level=level / config.headroom, extreme=extreme / config.headroom
    )

    def tolerant(conversation: Conversation) -> Conversation:
        own = flows[conversation.key]
        for share in config.usual_shares:
            score = float(np.quantile([row.score for row in own] or [0], share, method="higher"))
            usual = round(config.usual_margin * score, 2) if score > 1 else 1.0
            if _is_quiet(own, usual, strict):
                break
        return replace(conversation, usual_score=usual)

    return replace(baseline, conversations=tuple(map(tolerant, baseline.conversations)))


def _is_quiet(flows: Sequence[Row], usual: float, detection: RecordDetection) -> bool:
    evidence = Evidence(detection, detection.long_half_life)
    for row in flows:
        if row.score <= usual:
            evidence.clear(flows[0].key)
        elif (
            row.score > usual * detection.extreme
            or evidence.add(flows[0].key, replace(row, score=row.score / usual)).is_high
        ):
            return False
    return True
