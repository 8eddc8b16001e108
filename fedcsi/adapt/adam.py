"""Adam whose state is named arrays, as checkpoints and UE stores hold it.

It calls torch's fused kernel. `torch.optim.Adam` would do the same, after seconds spent importing
torch's compiler in every process. It and `clip_grad_norm_` also take two more operations for each
parameter, of which a network has over a hundred.
"""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from fedcsi.arrays import Arrays

_BETA2 = 0.99


class Adam:
    """Adam over named `parameters`, with β₁ = `momentum`.

    `rates` scales the rate of some. The gradients of those named in `clipped` are scaled down
    together, to a norm of at most one.
    """

    def __init__(
        self,
        parameters: dict[str, nn.Parameter],
        momentum: float,
        rates: dict[str, float] | None = None,
        clipped: Collection[str] = (),
    ) -> None:
        self.rates = rates or {}
        self.clipped = clipped
        self.parameters = parameters
        self.momentum = momentum
        like, sizes = next(iter(parameters.values())), [p.numel() for p in parameters.values()]
        # One array of each kind is much quicker to store than one for each parameter.
        self.state = {name: like.new_zeros(sum(sizes)) for name in ("first", "second")}
        self.state["steps"] = like.new_zeros(len(sizes))
        first, second = (self.state[name].split(sizes) for name in ("first", "second"))
        parts = zip(parameters.items(), first, second, self.state["steps"].unbind(), strict=True)
        self._views = {
            name: (p, m.view_as(p), v.view_as(p), steps) for (name, p), m, v, steps in parts
        }

    @property
    def steps(self) -> int:
        """How many steps it has taken."""
        return int(self.state["steps"].max())

    def get_state(self) -> Arrays:
        """Return the moments and step counts."""
        return {name: value.cpu().numpy() for name, value in self.state.items()}

    def set_state(self, state: Arrays) -> None:
        """Undo `get_state`. An empty `state` starts afresh."""
        for name, array in state.items():
            self.state[name].copy_(torch.from_numpy(array))

    def zero_grad(self) -> None:
        """Drop the gradients."""
        for parameter in self.parameters.values():
            parameter.grad = None

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Move every parameter that has a gradient."""
        gradients = {name: p.grad for name, p in self.parameters.items() if p.grad is not None}
        counts = self.state["steps"]
        counts += counts.new_tensor([name in gradients for name in self.parameters])
        groups: dict[tuple[float, bool], list[tuple[Tensor, ...]]] = {}
        for name, gradient in gradients.items():
            kind = self.rates.get(name, 1.0), name in self.clipped
            groups.setdefault(kind, []).append((*self._views[name], gradient))
        excess = None
        if limited := [gradient for name, gradient in gradients.items() if name in self.clipped]:
            excess = nn.utils.get_total_norm(limited, foreach=True).clamp_min(1).float()
        for (rate, clipped), members in groups.items():
            parameters, first, second, steps, slopes = zip(*members, strict=True)
            torch._fused_adam_(
                parameters,
                slopes,
                first,
                second,
                (),
                steps,
                lr=lr * rate,
                beta1=self.momentum,
                beta2=_BETA2,
                weight_decay=0.0,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
                grad_scale=excess if clipped else None,
            )
