"""One step of training, made as cheap as its device allows."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

# Takes one batch of each data tensor and returns named scalar terms, whose sum is minimised.
# On a GPU it is recorded as a CUDA graph, so it must keep its shapes fixed, make its tensors
# on the device, and neither read a value back nor depend on Python state that changes.
Loss = Callable[..., dict[str, Tensor]]
Step = Callable[[], dict[str, Tensor]]

_MAX_GRADIENT_NORM = 10.0
_WARM_UP_STEPS = 2  # libraries allocate on first use, which a recording must not


class AdamW:
    """torch's fused AdamW as a function: its class takes a second to import a compiler."""

    def __init__(
        self, weights: list[Tensor], rate: float, weight_decay: float, *, stacked: bool = False
    ) -> None:
        self.weights, self._stacked = weights, stacked
        self.rate = torch.tensor(rate, device=weights[0].device)  # a recorded step sees it change
        self.weight_decay = weight_decay
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights]
        self._steps = [torch.zeros_like(self.rate) for _ in weights]

    def descend(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        with torch.no_grad():
            excess = None  # by which the kernel divides the gradients, to clip them
            if self._stacked:  # each model by itself, so that none affects another
                by_model = gradients[0].view(len(gradients[0]), -1)
                by_model /= _excess(torch.linalg.vector_norm(by_model, dim=1, keepdim=True))
            else:
                excess = _excess(torch.nn.utils.get_total_norm(gradients, foreach=True))
            adamw(
                self.weights,
                [gradient.contiguous() for gradient in gradients],
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                capturable=self.rate.is_cuda,
                grad_scale=excess,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.rate,
                weight_decay=self.weight_decay,
                eps=1e-8,
                maximize=False,
            )


def _excess(norm: Tensor) -> Tensor:
    return (norm / _MAX_GRADIENT_NORM).clamp(min=1)


def make_step(loss: Loss, data: Sequence[Tensor], batch: int, optimiser: AdamW) -> Step:
    def batch_of(data: Sequence[Tensor]) -> list[Tensor]:
        if not data:
            return []
        rows = torch.randint(len(data[0]), (batch,), device=data[0].device)
        return [tensor.index_select(0, rows) for tensor in data]

    def step() -> dict[str, Tensor]:
        terms = loss(*batch_of(data))
        optimiser.descend(torch.stack(list(terms.values())).sum())
        return {name: term.detach() for name, term in terms.items()}

    return _recorded(step) if optimiser.rate.is_cuda else step


def _recorded(step: Step) -> Step:
    """These networks are so small that launching their kernels costs more than running them.

    A CUDA graph launches a whole step at once.
    """
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        for _ in range(_WARM_UP_STEPS):
            step()
        graph.capture_begin(capture_error_mode="thread_local")
        terms = step()
        graph.capture_end()
    torch.cuda.current_stream().wait_stream(stream)

    def launch() -> dict[str, Tensor]:
        graph.replay()
        return terms

    return launch
