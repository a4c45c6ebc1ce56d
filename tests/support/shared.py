"""Models that take seconds to train, made once for all the workers of a test run."""

import fcntl
import os
from functools import cache, wraps
from pathlib import Path

from wheeltap_proto.model import Model

FOLDER = "WHEELTAP_TEST_MODELS"  # the variable that names it; benchmarks have none


def shared_model(train):
    @cache
    @wraps(train)
    def model():
        if FOLDER not in os.environ:
            return train()
        path = Path(os.environ[FOLDER], f"{train.__module__}.{train.__name__}.wtm")
        return Model.load(made_once(path, lambda: train().save(path)))

    return model


def made_once(path, make):
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            make()
    return path
