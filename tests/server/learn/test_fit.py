import pytest
import torch

from wheeltap_server.learn.fit import Schedule, fit, seeded
from wheeltap_server.learn.step import AdamW


def fitted_line(schedule, **options):
    with seeded(0):
        line, x = torch.nn.Linear(1, 1), torch.randn(200, 1)
        line.register_parameter("unused", torch.nn.Parameter(torch.ones(2)))

        def loss(inputs, targets):
            return {"error": (line(inputs) - targets).square().mean()}

        fit(line, loss, [x, 3 * x - 1], schedule, **options)
    return line.weight.item(), line.bias.item()


def test_it_finds_a_line_and_the_same_one_each_time():
    schedule = Schedule(steps=400, batch=32, rate=0.1)
    assert fitted_line(schedule) == pytest.approx((3, -1), abs=1e-3)
    assert fitted_line(schedule) == fitted_line(schedule)


def test_training_takes_one_thread_and_gives_the_rest_back():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    with seeded(0):
        within = torch.get_num_threads()
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert (within, after) == (1, 3)


def test_it_stops_early_and_keeps_the_best_round():
    advances, held_out = [], iter(range(100))  # worse every round
    schedule = Schedule(steps=100, batch=32, rate=0.1, patience=2)
    weight, _ = fitted_line(schedule, held_out=lambda: next(held_out), progress=advances.append)
    assert [advance.done for advance in advances] == [0.05, 0.1, 1.0]
    assert weight < 0.6  # five steps of 0.1 from about 0, not fifteen


def test_a_step_equals_that_of_torchs_own_adamw_with_clipping():
    ours, theirs = (torch.tensor([30.0, -20.0], requires_grad=True) for _ in range(2))
    optimiser = AdamW([ours], rate=0.5, weight_decay=0.1)
    reference = torch.optim.AdamW([theirs], 0.5, weight_decay=0.1)
    for steepness in (1, 0.001, 50):
        optimiser.descend(steepness * ours.square().sum())
        reference.zero_grad()
        (steepness * theirs.square().sum()).backward()
        torch.nn.utils.clip_grad_norm_([theirs], 10)
        reference.step()
    assert ours.tolist() == pytest.approx(theirs.tolist())
