"""Training a VAE on all the rows, beside copies that each miss one block of time.

The copies show how the real one will do on rows that it has not seen. On networks this small,
training them side by side costs little more than training one.
"""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.networks.stack import VaeStack
from wheeltap_server.learn.progress import Advance, Progress
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.together import in_company

NO_FOLD = -1  # of a row that every copy sees


class _Plan(NamedTuple):
    """Fits with the same plan can be made as one."""

    signals: int
    copies: int
    schedule: Schedule
    config: SignalConfig
    device: torch.device


class _Request(NamedTuple):
    plan: _Plan
    blank: Expert
    table: Tensor  # each row's values, which of them are missing, and which copies see it
    stage: str
    progress: Progress


def fold_of(rows: int, folds: int) -> Tensor:
    return torch.arange(rows) * folds // rows


def fit_folds(
    blank: Expert,
    values: Tensor,
    folds: Tensor,
    stage: str,
    progress: Progress,
    device: torch.device,
) -> list[Expert]:
    """One expert for each fold that it never saw, and last the one that saw them all.

    `folds` has each row's fold, or NO_FOLD.
    """
    config, copies = blank.config, int(folds.max()) + 2
    scaled, missing = blank.standardise(values)
    counts = (folds[:, None] != torch.arange(copies)).float()
    table = torch.cat([scaled.clamp(blank.low, blank.high), missing, counts], 1)
    schedule = _schedule(len(values), blank.signals, config)
    plan = _Plan(blank.signals, copies, schedule, config, device)
    request = _Request(plan, blank, table[missing.amin(1) == 0], stage, progress)
    return in_company(_fit_all, request, plan)


def _schedule(rows: int, signals: int, config: SignalConfig) -> Schedule:
    """Rounded, so that histories of about one length share it."""
    fewest, most = config.steps
    affordable = round(min(most, rows, config.steps_a_row * rows // signals), -2)
    affordable *= signals > 1  # one alone has no relation to learn
    decay = min(config.most_decay, 2.0 ** round(math.log2(config.decay * signals / rows)))
    return Schedule(max(fewest, affordable), config.batch, config.rate, decay)


@torch.enable_grad()
def _fit_all(requests: Sequence[_Request]) -> list[list[Expert] | BaseException]:
    """All draw the same random numbers, as each would alone."""
    signals, copies, schedule, config, device = requests[0].plan
    stack = VaeStack([each.blank.vae for each in requests], copies).to(device)
    table = torch.cat([each.table for each in requests]).to(device)
    lengths = torch.tensor([[len(each.table)] for each in requests], device=device)
    starts, hiding = lengths.cumsum(0) - lengths, min(0.3, config.masked_signals / signals)
    by_model = len(requests), copies, schedule.batch, -1
    terms: dict[str, Tensor] = {}
    errors: dict[int, BaseException] = {}

    def loss() -> dict[str, Tensor]:
        draws = torch.rand(schedule.batch, 2 + signals, device=device)
        batch = table[starts + (draws[:, 0] * lengths).long() % lengths][:, None]
        rows, missing, counts = torch.split(batch, [signals, signals, copies], -1)
        is_hidden = draws[:, 2:] < hiding * (draws[:, 1:2] < config.masked_rows)
        hidden = torch.maximum(missing, is_hidden)
        shown = torch.cat([rows * (1 - hidden), hidden], -1)
        vaes = stack()
        posterior = vaes.encode(shown.expand(by_model).flatten(0, 1))
        noise = torch.randn(*by_model[1:3], vaes.latent, device=device)
        decoded = vaes.decoder(posterior.sample(noise.repeat(len(requests), 1, 1)))
        nll = vaes.likelihood.nll(decoded, rows.expand(by_model).flatten(0, 1))
        counts = counts.transpose(1, 3) / (copies * schedule.batch)
        # A hidden value is only a guess, and must not set the noise of those that are shown.
        weight = (1 - missing) * (1 - hidden * 0.9) * counts
        terms["reconstruction"] = (nll.view(by_model) * weight).sum((1, 2, 3))
        terms["KL"] = (posterior.divergence().view(by_model) * counts).sum((1, 2, 3))
        return {"all": (terms["reconstruction"] + terms["KL"]).sum()}

    def tell_each(advance: Advance) -> None:
        """One is cancelled by an error from its own `progress`. The others go on."""
        for at, request in enumerate(requests):
            losses = {name: term[at].item() for name, term in terms.items()}
            try:
                if at not in errors:
                    request.progress(Advance(request.stage, advance.done, losses))
            except Exception as error:
                errors[at] = error
                if len(errors) == len(requests):
                    raise

    try:
        fit(stack, loss, [], schedule, stacked=True, progress=tell_each)
    except Exception:
        if len(errors) < len(requests):
            raise
    return [errors.get(at) or _experts(each, stack, at) for at, each in enumerate(requests)]


def _experts(request: _Request, stack: VaeStack, model: int) -> list[Expert]:
    experts = [copy.deepcopy(request.blank) for _ in range(request.plan.copies)]
    for which, expert in enumerate(experts):
        stack.copy_into(expert.requires_grad_(False).eval().vae, model, which)
    return experts
