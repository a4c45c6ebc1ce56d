from functools import partial

import numpy as np
import pytest
import torch

from tests.support import plants
from tests.support.signal_models import run
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals import folds
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.training import SignalTrainer
from wheeltap_server.learn.together import in_company, together
from wheeltap_server.learn.training import train

QUICK = SignalTrainer(SignalConfig(steps=(60, 60)))


def machine(number, rows=300, signals=3):
    return plants.samples(
        plants.curved_values(np.random.default_rng(number), rows, number, signals)
    )


def training(samples, progress=lambda _: None, seed=0):
    options = TrainOptions(seed=seed)
    return partial(train, [Dataset("m", samples)], options, progress, trainer=QUICK)


def test_like_trainings_share_a_fit_and_each_keeps_its_own_result_failure_and_cancellation(
    monkeypatch,
):
    def cancel(advance):
        if advance.done > 0.3:
            raise WheeltapError("cancelled")

    def counted(requests, fit_all=folds._fit_all):
        batches.append(len(requests))
        return fit_all(requests)

    batches = []
    sound = [training(machine(0)), training(machine(1, 310)), training(machine(2, signals=4))]
    alone = [each() for each in sound]
    monkeypatch.setattr(folds, "_fit_all", counted)
    cancelled, short, *futures = together(
        [training(machine(3), cancel), training(machine(4, rows=20)), *sound]
    )

    assert batches == [3, 1]
    assert str(cancelled.exception()) == "cancelled"
    assert "give a longer history" in str(short.exception())
    for number, (model, future) in enumerate(zip(alone, futures, strict=True)):
        later = machine(number, 200, signals=len(model.manifest.spec["names"]))
        scores = (run(each, later).scores.score for each in (model, future.result()))
        np.testing.assert_allclose(*scores, rtol=0.01)


def test_a_batch_that_fails_is_split_and_each_keeps_its_own_random_numbers():
    def serve(requests):
        if "bad" in requests:
            raise MemoryError
        return [torch.rand(()).item()] * len(requests)

    def draws(seed, request="good"):
        torch.manual_seed(seed)
        return in_company(serve, request, "alike"), torch.rand(()).item()

    bad, *futures = together([partial(draws, 0, "bad"), partial(draws, 0), partial(draws, 1)])
    with torch.random.fork_rng():
        assert [future.result() for future in futures] == [draws(0), draws(1)]
    with pytest.raises(MemoryError):
        bad.result()
