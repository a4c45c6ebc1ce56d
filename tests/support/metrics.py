"""Reading Prometheus metrics, once Prometheus's own tool has accepted them."""

import subprocess
from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import program

_LABEL_ORDER = "asset", "agent", "status", "condition", "state"


def promtool(*arguments, given=None):
    command = [program("promtool"), *map(str, arguments)]
    result = subprocess.run(command, input=given, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def checked_samples(text):
    """By name, and then by the values of the labels."""
    promtool("check", "metrics", given=text)
    samples = defaultdict(dict)
    for family in text_string_to_metric_families(text):
        for each in family.samples:
            labels = tuple(each.labels[name] for name in _LABEL_ORDER if name in each.labels)
            samples[each.name][labels] = each.value
    return dict(samples)
