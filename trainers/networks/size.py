"""Whether a network can be built at all. Trying it would end in a crash, or in the system killing the process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trainers.errors import SettingsError
from trainers.system.memory import in_gib, total_memory

if TYPE_CHECKING:
    from trainers.networks.spec import NetworkSpec

_COPIES_IN_TRAINING = 4  # The weights, their gradients, and Adam's two averages.
_BYTES_PER_LAYER = 2000  # Of the Python objects, however narrow it is.
_LARGEST_ONNX_FILE = 2**31  # Protobuf's limit. Workers act through ONNX too.


def least_weights(spec: NetworkSpec) -> int:
    """The weights of the dense layers, the hypernetwork and the LSTM. Encoders and heads come on top."""
    width, units = spec.hidden_units, spec.memory_size // 2
    if spec.body:
        return 4 * units * units
    inputs = sum(spec.sensors[index][0] for index in spec.of_rank(1)) + width * len(spec.of_rank(3))
    dense = width * (inputs + width * (spec.num_layers - 1))
    hyper = width * width * (width if spec.num_layers > 1 else inputs) if spec.goals else 0
    return dense + hyper + 4 * units * (width + units)


def require_buildable(spec: NetworkSpec) -> None:
    size = 4 * least_weights(spec)
    needed = _COPIES_IN_TRAINING * size + (0 if spec.body else _BYTES_PER_LAYER * spec.num_layers)
    if needed > total_memory():
        cause = f"it needs over {in_gib(needed)} GiB of memory to train, and there are {in_gib(total_memory())}"
    elif size > _LARGEST_ONNX_FILE and not spec.body:
        cause = f"its weights take {in_gib(size)} GiB, and an .onnx file holds 2 at most"
    else:
        return
    keys = {"hidden_units": spec.hidden_units, "num_layers": spec.num_layers, "memory_size": spec.memory_size}
    given = ", ".join(f"{key} {value:,}" for key, value in keys.items() if value)
    goals = " With goal signals, goal_conditioning_type: none takes far less." if spec.goals else ""
    raise SettingsError(
        f"The network is too large ({given}): {cause}.\n"
        f"Fix: lower those under network_settings; few games need more than 3 layers of 512 units.{goals}"
    )
