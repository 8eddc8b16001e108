"""The losses of pretraining and adaptation (HybridCVLNet, eqs. 15, 28 and 29)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Objective:
    """L_r + L_Aug + λ_Rug·L_c + λ_RugHDA·L_DA + λ_adv·L_Fadv + (μ/2)·‖w − w_start‖².

    L_Fadv is computed where there is a discriminator, and the others where they have a weight.
    """

    #: The payloads that steps take in turn, through the quantiser.
    bits: tuple[int, ...]
    #: The share of the schedule after which L_Aug counts, and the deviation of its noise.
    augment_from: float
    augment_sigma: float
    #: λ_Rug, on the training samples' own labels.
    label_weight: float = 0.0
    #: λ_RugHDA and τ, on labelled source samples.
    distribution_weight: float = 0.0
    confidence: float = 0.0
    #: λ_adv.
    adversarial_weight: float = 0.0
    #: FedProx's μ, on the shared parameters.
    proximal: float = 0.0
    #: α of joint training (Mourya et al., arXiv 2211.08173, eq. 4).
    previous_weight: float = 0.0
    #: A further term of a user's method, from ĥ and h, each `[batch, delay, angle]`.
    extra: Callable[[Tensor, Tensor], Tensor] | None = None


def nmse_loss(decoded: Tensor, h: Tensor) -> Tensor:
    """Return ℓ_r, the mean of ‖h − ĥ‖² over unit-energy samples."""
    error = torch.view_as_real(decoded - h)
    return (error * error).sum() / len(h)


def lsgan_losses(true_scores: Tensor, decoded_scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return the discriminator's loss, (D(h) − 1)² + D(ĥ)², and the generator's, (D(ĥ) − 1)²."""
    critic = (true_scores - 1).square().mean() + decoded_scores.square().mean()
    return critic, (decoded_scores - 1).square().mean()
