"""Running several trainings in one process, so that networks of one shape are fitted as a batch.

A small network spends its time on each operation's fixed cost, and hardly uses a GPU. So each
training runs, on a thread of its own, until it asks for a fit. Like requests are then served at
once. Only one thread runs at a time, with its own random state, so company changes no result by
more than rounding.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from wheeltap_server.learn.fit import seeded

R = TypeVar("R")
T = TypeVar("T")
# Serves like requests. It gives each one's result, or the error that ended it alone.
Serve = Callable[[Sequence[R]], Sequence[T | BaseException]]

_this_thread = threading.local()


class _Call(NamedTuple):
    serve: Serve[Any, Any]
    request: Any
    key: Hashable
    random_state: list[Tensor]


class _Member:
    """A training's thread, which runs only between `resume` and its next call."""

    def __init__(self) -> None:
        self._replies = SimpleQueue[Any]()
        self._calls = SimpleQueue[_Call | None]()

    def run(self, training: Callable[[], T]) -> T:
        _this_thread.member = self
        self._replies.get()
        try:
            return training()
        finally:
            self._calls.put(None)

    def ask(self, call: _Call) -> Any:
        self._calls.put(call)
        return self._replies.get()

    def resume(self, reply: object) -> _Call | None:
        self._replies.put(reply)
        return self._calls.get()


def together(trainings: Sequence[Callable[[], T]]) -> list[Future[T]]:
    """Returns once all have ended. Each has its own result or error, and may report it sooner."""
    members = [_Member() for _ in trainings]
    with seeded(0), ThreadPoolExecutor(len(members)) as threads:
        futures = [threads.submit(m.run, each) for m, each in zip(members, trainings, strict=True)]
        waiting = {member: call for member in members if (call := member.resume(None))}
        while waiting:
            alike = defaultdict[Hashable, list[_Member]](list)
            for member, call in waiting.items():
                alike[call.key, *(part.numpy().tobytes() for part in call.random_state)].append(
                    member
                )
            group = next(iter(alike.values()))
            replies = _served([waiting.pop(member) for member in group])
            for member, (reply, state) in zip(group, replies, strict=True):
                _set_random_state(state)
                if further := member.resume(reply):
                    waiting[member] = further
    return futures


def in_company(serve: Serve[R, T], request: R, key: Hashable) -> T:
    """Served along with others that have this key, if this training runs `together` with them."""
    if member := getattr(_this_thread, "member", None):
        reply = member.ask(_Call(serve, request, (serve, key), _random_state()))
    else:
        [reply] = serve([request])
    if isinstance(reply, BaseException):
        raise reply
    result: T = reply
    return result


def _served(calls: Sequence[_Call]) -> list[tuple[object, list[Tensor]]]:
    """Each reply, and the random state after it. A batch that fails, as for memory, is split."""
    replies: Sequence[object]
    _set_random_state(calls[0].random_state)
    try:
        replies = calls[0].serve([call.request for call in calls])
    except BaseException as error:  # each thread waits for a reply, whatever happens
        if len(calls) > 1 and isinstance(error, Exception):
            return [each for call in calls for each in _served([call])]
        replies = [error] * len(calls)
    return [(reply, _random_state()) for reply in replies]


def _random_state() -> list[Tensor]:
    of_gpu = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call]
    return [torch.get_rng_state(), *of_gpu]


def _set_random_state(state: list[Tensor]) -> None:
    for setter, part in zip((torch.set_rng_state, torch.cuda.set_rng_state), state, strict=False):
        setter(part)
