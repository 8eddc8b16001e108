"""HybridCVLNet (arXiv 2304.00070, Section IV). `docs/hybridcvlnet.md` maps equations to code.

    h ─ FPB ─┬─ SH ─┬─ MLC ── logits ─── CMI, DMB ──────┐
             │      └─ dense ─ category ─ dense ─ × ─┬─ GT ─┐
             ├─ UH ─ + dense ─ complementary ─ dense ┴─ RT ─ + ─ SFA ─ + ─ RB ─ ĥ
             └─ SP ─────────── scatterers ─────────── SMI ─────────────┘

Inside, maps are `[batch, angle, channel]` and CSI has unit mean power in each cell.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fedcsi.models.blocks import Down, Refine, Up
from fedcsi.models.categories import LOGITS, CategoryHeads, Csra
from fedcsi.models.layers import BatchNorm, Conv, as_complex, as_real, power, regroup
from fedcsi.models.quantiser import Quantiser
from fedcsi.models.scatterers import Scatterers

SIDE = 32
PEAKS = 8
#: The complex features that the dense layers work on: positions by channels.
POSITIONS, CHANNELS = 8, 28
#: The real features that the classifier works on.
CLASS_POSITIONS, CLASS_CHANNELS = 4, 96

_FEATURES = POSITIONS * CHANNELS
# Logits travel at this scale, which earns each about two bits of the default budget.
_LOGIT_SCALE = 1 / 8


class Codeword(NamedTuple):
    """Eq. 8: M entries in all."""

    #: `[batch, M - 8]`: 8 peaks, 7 logits, M/2 - 7 category and M/2 - 16 complementary values.
    values: Tensor
    #: `[batch, 8]`: the peaks' places.
    indices: Tensor


def to_map(h: Tensor) -> Tensor:
    """Turn unit-energy `[batch, delay, angle]` into the layout and scale of the feature maps."""
    return h.mT.contiguous() * SIDE


class Encoder(nn.Module):
    """The private part: FPB, SH, UH and the two dense layers."""

    def __init__(self, category: int, complementary: int) -> None:
        super().__init__()
        self.fpb = Down(SIDE, CHANNELS, width=24)
        self.sh = Down(CHANNELS, CHANNELS, width=56)
        self.uh = Down(CHANNELS, CHANNELS, width=56)
        self.sh_classes = nn.Sequential(
            Conv(SIDE * SIDE // CLASS_POSITIONS, CLASS_CHANNELS, bias=False),
            BatchNorm(CLASS_CHANNELS),
            nn.ReLU(),
            Conv(CLASS_CHANNELS, CLASS_CHANNELS, kernel=3, bias=False),
            BatchNorm(CLASS_CHANNELS),
            nn.ReLU(),
        )
        self.sh_gate = Conv(CLASS_CHANNELS, _FEATURES // CLASS_POSITIONS, gain=0)
        self.sh_dense = Conv(2 * _FEATURES, category, bias=False)
        self.uh_dense = Conv(2 * _FEATURES, complementary, bias=False)

    def class_features(self, x: Tensor) -> Tensor:
        """Return M_SH, real, from FPB's log-power map."""
        return self.sh_classes(regroup((power(x) + 1e-4).log() / 4 + 1, CLASS_POSITIONS))

    def forward(self, x: Tensor, class_features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return d_SH, d_UH (eq. 7) and the scatterer map M_FPB-1.

        The decoder adds the peaks to what it makes of d_SH and d_UH (eq. 13). So the scatterer map
        is what those two leave unexplained, judged by the adjoint of the encoder's linear path.
        """
        features = self.fpb(x)
        gate = regroup(1 + self.sh_gate(class_features) / 8, POSITIONS)
        x_sh = self.sh(features) * gate
        d_sh = self.sh_dense(as_real(x_sh).flatten(1))
        d_uh = self.uh_dense(as_real(self.uh(features) + x_sh).flatten(1))

        from_sh = _to_features(d_sh @ self.sh_dense.matrix.T)
        from_uh = _to_features(d_uh @ self.uh_dense.matrix.T)
        explained = self.sh.adjoint((from_sh + from_uh) * gate) + self.uh.adjoint(from_uh)
        return d_sh, d_uh, x - self.fpb.adjoint(explained)


class Decoder(nn.Module):
    """The two dense layers, the generator and reconstruction towers, and RB."""

    def __init__(self, category: int, complementary: int) -> None:
        super().__init__()
        self.sh_dense = Conv(category, 2 * _FEATURES, bias=False)
        self.uh_dense = Conv(complementary, 2 * _FEATURES, bias=False)
        self.gt = nn.Sequential(Up(2 * CHANNELS, 32, width=72), Up(32, SIDE, width=24, gain=0))
        self.rt = Up(2 * CHANNELS, SIDE, width=40, stride=SIDE // POSITIONS)
        self.rb = Refine(SIDE, width=96)

    def forward(self, d_sh: Tensor, d_uh: Tensor, f_cl: Tensor, gt_weight: Tensor) -> Tensor:
        """Return M_RT (eq. 11). `gt_weight` scales each cell of M_GT."""
        x_sh = _to_features(self.sh_dense(d_sh)) * regroup(f_cl * _FEATURES, POSITIONS)
        features = torch.cat([x_sh, _to_features(self.uh_dense(d_uh))], 2)
        return self.rt(features) + self.gt(features) * gt_weight


class HybridCvlNet(nn.Module):
    """The whole network for 32 x 32 CSI, with a codeword of 2048/`ratio` entries.

    `polar_mask` keeps the generator tower to the stars around the reported scatterers.
    """

    shape = (SIDE, SIDE)

    def __init__(
        self,
        ratio: int,
        csra_temperatures: tuple[float, ...] = (1, 2, 4, 8),
        csra_residual: float = 0.5,
        polar_mask: bool = False,
    ) -> None:
        super().__init__()
        half = SIDE * SIDE // ratio
        category, complementary = half - LOGITS, half - 2 * PEAKS
        self.fields = [PEAKS, LOGITS, category, complementary]
        self.polar_mask = polar_mask
        self.scatterers = Scatterers(SIDE)
        self.encoder = Encoder(category, complementary)
        classifier = Csra(CLASS_CHANNELS, csra_temperatures, csra_residual)
        self.heads = CategoryHeads(classifier, _FEATURES, SIDE)
        self.quantiser = Quantiser(sum(self.fields), self.scatterers.sizes)
        self.decoder = Decoder(category, complementary)

    def classify(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits d_CL (eq. 6), and M_SH weighted by the classifier's attention."""
        features = self.encoder.class_features(to_map(h))
        logits, attention = self.heads.classifier(features)
        return logits, features * attention

    def encode(self, h: Tensor, classes: tuple[Tensor, Tensor] | None = None) -> Codeword:
        """Encode unit-energy `[batch, delay, angle]`. `classes` is `classify(h)`, if known."""
        logits, features = classes or self.classify(h)
        d_sh, d_uh, scatterer_map = self.encoder(to_map(h), features)
        peaks, places = self.scatterers.find(scatterer_map)
        return Codeword(torch.cat([peaks, logits * _LOGIT_SCALE, d_sh, d_uh], 1), places)

    def decode(self, code: Codeword) -> Tensor:
        """Return ĥ (eq. 13), `[batch, delay, angle]`."""
        return self._refine(*self._towers(code))

    def decode_augmented(
        self, code: Codeword, sigma: float, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return ĥ, and h̃ from the features α⊙M_RT + β, α ~ N(1, σ²), β ~ N(0, σ²) (eq. 12)."""
        m_rt, f_si = self._towers(code)
        real = as_real(m_rt)
        alpha, beta = sigma * torch.randn(2, *real.shape, generator=generator).to(real)
        return self._refine(m_rt, f_si), self._refine(as_complex(real * (1 + alpha) + beta), f_si)

    def _towers(self, code: Codeword) -> tuple[Tensor, Tensor]:
        peaks, logits, d_sh, d_uh = code.values.split(self.fields, 1)
        # f_DMB is a distribution of power, so amplitudes follow its root.
        gt_weight = (self.heads.distribution(logits) * SIDE**2 + 1e-6).sqrt()
        if self.polar_mask:
            gt_weight = gt_weight * self.scatterers.polar_mask(code.indices)
        m_rt = self.decoder(d_sh, d_uh, self.heads.cmi(logits), gt_weight)
        return m_rt, self.scatterers.unpool(peaks, code.indices)

    def _refine(self, m_rt: Tensor, f_si: Tensor) -> Tensor:
        return self.decoder.rb(m_rt + f_si).mT * (1 / SIDE)


def _to_features(flat: Tensor) -> Tensor:
    return as_complex(regroup(flat, POSITIONS))
