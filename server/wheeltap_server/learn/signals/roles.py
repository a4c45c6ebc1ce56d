"""What the user says of each signal: that it is an input, or that only one direction is a fault."""

from msgspec.structs import replace

from wheeltap_edge.families.signals.off_condition import signal_named
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import some_names
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.training import TrainOptions


def with_roles(spec: SignalSpec, options: TrainOptions) -> SignalSpec:
    """A model that has been trained keeps its own, since every limit was set by them."""
    inputs = _columns(options.input, "--input", spec.inputs, spec)
    rising = _columns(options.rising, "--rising", spec.rising, spec)
    falling = _columns(options.falling, "--falling", spec.falling, spec)
    named = [spec.names[column] for column in (*inputs, *rising, *falling)]
    if twice := sorted({name for name in named if named.count(name) > 1}):
        raise WheeltapError(
            f"give {some_names(twice)} only one of --input, --rising and --falling; "
            "with none, both directions are faults"
        )
    if len(inputs) == len(spec.names):
        raise WheeltapError(
            "every signal is an input, so none is watched: leave one out of --input"
        )
    return replace(spec, inputs=inputs, rising=rising, falling=falling)


def _columns(
    names: tuple[str, ...], option: str, known: tuple[int, ...], spec: SignalSpec
) -> tuple[int, ...]:
    given = {spec.names.index(signal_named(name, spec.names, option)) for name in names}
    if not spec.experts:
        return tuple(sorted(given))
    if new := [spec.names[column] for column in sorted(given - set(known))]:
        raise WheeltapError(
            f"the model was trained without {option} for {some_names(new)}, and learning cannot "
            "change that: train a new model with it"
        )
    return known
