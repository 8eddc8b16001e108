"""The parameters and operations of a network's two sides."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from fedcsi.models.base import Network
from fedcsi.records import Complexity


class _Counter(TorchDispatchMode):
    """torch's `FlopCounterMode` counts a complex multiply-add as a real one, and it is four."""

    flops = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping imports torch's compiler, which takes a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if formula := flop_registry.get(func.overloadpacket):
            count = formula(*args, **(kwargs or {}), out_val=result)
            self.flops += count * (4 if args[0].is_complex() else 1)
        return result


@torch.no_grad()
def measure(network: Network) -> Complexity:
    """Count what making and decoding one report takes.

    A category head that only adaptation uses, and that no report depends on, is left out. So is
    the UE's side of a network that has no encoder.
    """
    dtype = network.quantiser.running_power.dtype
    code = network.bare_codeword(torch.zeros(1, network.dense_values, dtype=dtype))
    classifier = _parameters(network.classifier)
    size = Complexity(
        gnb_parameters=_parameters(network.decoder) + _parameters(network.heads) - classifier,
        gnb_flops=count_flops(lambda: network.decode(code)),
    )
    if encoder := getattr(network, "encoder", None):
        h = torch.ones(1, *network.shape, dtype=dtype.to_complex())
        size.ue_flops = count_flops(lambda: network.encode(h).values)
        size.ue_parameters = (
            _parameters(encoder) + classifier if network.hybrid else _parameters(encoder.body)
        )
    return size


def _parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def count_flops(work: Callable[[], object]) -> int:
    """Return the operations of the matrix products and convolutions that `work` runs."""
    with _Counter() as counter:
        work()
    return counter.flops
