"""Training models of signals: one VAE for each regime."""

from collections.abc import Sequence

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from wheeltap_edge.detect.align import Aligner, fit_grid
from wheeltap_edge.readings import Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest, Regime, Verdict
from wheeltap_proto.model import Model
from wheeltap_proto.signal_spec import SignalSpec
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.export import export
from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.replay import Replay
from wheeltap_server.learn.signals.network import Expert, Scorer

_MIN_ROWS = 30


def train(
    datasets: Sequence[Dataset], options: TrainOptions, *, progress: Progress, device: torch.device
) -> Model:
    parts = [d.readings for d in datasets if isinstance(d.readings, Samples)]
    spec = SignalSpec(names=parts[0].names, grid=fit_grid(parts, parts[0].names))
    rows = {d.name: _rows([d], spec, options).to(device) for d in datasets}
    experts = [_fit_expert(values, progress) for values in rows.values()]
    return _model(spec, [Regime(name, len(values)) for name, values in rows.items()], experts)


def learn(
    model: Model,
    datasets: Sequence[Dataset],
    options: TrainOptions,
    *,
    regime: str,
    checks: Sequence[Dataset],
    faults: Sequence[Dataset],
    progress: Progress,
    device: torch.device,
) -> tuple[Model, Verdict]:
    spec, known = _open(model)
    rows = _rows(datasets, spec, options)
    if regime in known:
        count, old = known[regime]
        rows = torch.cat([rows, Replay(old.vae).draw(count) * old.scale + old.centre])
    known[regime] = len(rows), _fit_expert(rows.to(device), progress)
    regimes = [Regime(name, count) for name, (count, _) in known.items()]
    return _model(spec, regimes, [expert for _, expert in known.values()]), Verdict(())


def forget(model: Model, regime: str, *, progress: Progress, device: torch.device) -> Model:
    spec, known = _open(model)
    del known[regime]
    regimes = [Regime(name, count) for name, (count, _) in known.items()]
    return _model(spec, regimes, [expert for _, expert in known.values()])


def _rows(datasets: Sequence[Dataset], spec: SignalSpec, options: TrainOptions) -> Tensor:
    parts = []
    for dataset in datasets:
        samples = dataset.readings.take(dataset.is_normal(options.normal))
        assert isinstance(samples, Samples)
        aligner = Aligner(spec.names, spec.grid)
        parts += [aligner.feed(samples).values, aligner.finish().values]
    values = np.concatenate(parts)
    values = values[np.isfinite(values).all(1)]
    if len(values) < _MIN_ROWS:
        raise WheeltapError(
            f"{datasets[0].name} has {len(values)} complete rows: give at least {_MIN_ROWS}"
        )
    return torch.from_numpy(values).float()


def _fit_expert(rows: Tensor, progress: Progress) -> Expert:
    expert = Expert(rows.shape[1]).to(rows.device)
    expert.centre.copy_(rows.mean(0))
    expert.scale.copy_(rows.std(0).clamp_min(1e-3 * rows.mean(0).abs() + 1e-6))
    scaled = (rows - expert.centre) / expert.scale
    schedule = Schedule(600, 128, 1e-2)
    fit(expert, lambda batch: expert.vae(batch).losses(), [scaled], schedule, progress=progress)
    with torch.no_grad():
        expert.threshold.copy_(expert(rows)[0].quantile(0.995) * 1.2)
    return expert.cpu()


def _open(model: Model) -> tuple[SignalSpec, dict[str, tuple[int, Expert]]]:
    spec, regimes = model.manifest.spec, model.manifest.regimes
    assert isinstance(spec, SignalSpec)
    experts = [Expert(len(spec.names)).eval() for _ in regimes]
    nn.ModuleList(experts).load_state_dict(safetensors.torch.load(model.state))
    return spec, {r.name: (r.rows, expert) for r, expert in zip(regimes, experts, strict=True)}


def _model(spec: SignalSpec, regimes: Sequence[Regime], experts: Sequence[Expert]) -> Model:
    example = {"rows": experts[0].centre + experts[0].scale * torch.randn(8, len(spec.names))}
    graph = export(Scorer(experts), example, ["score", "regime", "expected", "blame"])
    state = safetensors.torch.save(nn.ModuleList(experts).state_dict())
    return Model(Manifest(spec=spec, regimes=tuple(regimes), lineage=()), graph, state)
