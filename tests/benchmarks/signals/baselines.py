"""Other ways to teach a model, each made by switching off one part of the product's."""

from contextlib import contextmanager, nullcontext
from unittest import mock

from wheeltap_server.learn.signals import calibration, placing
from wheeltap_server.learn.signals.calibration import ExpertFitter
from wheeltap_server.learn.signals.folds import NO_FOLD
from wheeltap_server.learn.signals.router import SignalRouter


@contextmanager
def no_replay():
    """The same update, whose VAE sees only the new rows. It keeps the old profiles and ranges."""

    def trained(self, blank, values, folds, stage, usual=ExpertFitter._trained):
        is_real = folds != NO_FOLD
        return usual(self, blank, values[is_real], folds[is_real], stage)

    with (
        mock.patch.object(ExpertFitter, "_trained", trained),
        mock.patch.object(calibration, "_as_judged", lambda memory, *_: memory.profile),
    ):
        yield


@contextmanager
def frozen_experts():
    """Each lesson is an expert of its own, and the nearest one is in charge."""
    with (
        mock.patch.object(placing, "experts_to_extend", return_value=[]),
        mock.patch.object(placing, "foreign_rows", lambda series, _: series.times < 0),
        mock.patch.object(SignalRouter, "choose", lambda self, seen, guess: guess),
        mock.patch.object(SignalRouter, "learn"),
    ):
        yield


METHODS = {"in turn": nullcontext, "no replay": no_replay, "frozen experts": frozen_experts}
