"""HybridCVLNet (arXiv 2304.00070, Section IV). `docs/hybridcvlnet.md` maps equations to code.

    h ─ FPB ─┬─ SH ─┬─ MLC ── logits ─── CMI, DMB ──────┐
             │      └─ dense ─ category ─ dense ─ × ─┬─ GT ─┐
             ├─ UH ─ + dense ─ complementary ─ dense ┴─ RT ─ + ─ SFA ─ + ─ RB ─ ĥ
             └─ SP ─────────── scatterers ─────────── SMI ─────────────┘

Inside, maps are `[batch, angle, channel]` and CSI has unit mean power in each cell.
"""

import torch
from torch import Tensor, nn

from fedcsi.errors import InputError
from fedcsi.models import encoder as any_encoder
from fedcsi.models.base import SIDE, Classes, Codeword, Network, from_map, from_planes, to_map
from fedcsi.models.blocks import Down, Refine, Up
from fedcsi.models.categories import CLASS_CHANNELS, LOGITS, CategoryHeads, Csra
from fedcsi.models.layers import BatchNorm, Conv, as_complex, as_real, components, modulus, regroup
from fedcsi.models.networks import Card
from fedcsi.models.quantiser import Quantiser
from fedcsi.models.scatterers import Scatterers
from fedcsi.models.settings import NetworkSettings

PEAKS = 8
#: The complex features that the dense layers work on: positions by channels.
POSITIONS, CHANNELS = 8, 28
#: The positions of the real features that the classifier works on.
CLASS_POSITIONS = 4

_FEATURES = POSITIONS * CHANNELS
# Logits travel at this scale, which earns each about two bits of the default budget.
_LOGIT_SCALE = 1 / 8


class Encoder(nn.Module):
    """The private part: FPB, SH, UH and the two dense layers."""

    def __init__(self, category: int, complementary: int, fpb_channels: int) -> None:
        super().__init__()
        self.fpb = Down(SIDE, fpb_channels, width=24)
        self.sh = Down(fpb_channels, CHANNELS, width=56)
        self.uh = Down(fpb_channels, CHANNELS, width=56)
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
        return self.sh_classes(regroup(modulus(x).log() / 2 + 1, CLASS_POSITIONS))

    def classify(self, x: Tensor, classifier: Csra) -> Classes:
        """Return the logits d_CL (eq. 6), and M_SH weighted by the classifier's attention."""
        features = self.class_features(x)
        logits, attention = classifier(features)
        return Classes(logits, features * attention)

    def compress(self, x: Tensor, class_features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return d_SH, d_UH (eq. 7) and the gate on x_SH."""
        features = self.fpb(x)
        gate = regroup(1 + self.sh_gate(class_features) / 8, POSITIONS)
        x_sh = self.sh(features) * gate
        d_sh = self.sh_dense(as_real(x_sh).flatten(1))
        return d_sh, self.uh_dense(as_real(self.uh(features) + x_sh).flatten(1)), gate

    def forward(self, x: Tensor, class_features: Tensor) -> tuple[Tensor, Tensor]:
        """Return d_SH and d_UH side by side, and the scatterer map M_FPB-1.

        The decoder adds the peaks to what it makes of d_SH and d_UH (eq. 13). So the scatterer map
        is what those two leave unexplained, judged by the adjoint of the encoder's linear path.
        """
        d_sh, d_uh, gate = self.compress(x, class_features)
        from_sh = _to_features(d_sh @ self.sh_dense.matrix.T)
        from_uh = _to_features(d_uh @ self.uh_dense.matrix.T)
        explained = self.sh.adjoint((from_sh + from_uh) * gate) + self.uh.adjoint(from_uh)
        return torch.cat([d_sh, d_uh], 1), x - self.fpb.adjoint(explained)

    @torch.no_grad()
    def start(self, x: Tensor) -> Tensor:
        """Fit the linear path to principal components, SH first and UH to the rest.

        Returns the map from the features of both branches back to `x`.
        """
        patches = regroup(x, SIDE // 2)
        first = components(patches, self.fpb.resample.matrix.shape[1])
        sh_kernel, rest = _start_branch(patches @ first, self.sh_dense)
        uh_kernel, _ = _start_branch(rest, self.uh_dense)
        self.fpb.resample.matrix.copy_(first)
        self.sh.resample.matrix.copy_(sh_kernel)
        self.uh.resample.matrix.copy_(uh_kernel - sh_kernel)  # eq. 7 adds x_SH to it again
        return (regroup(torch.cat([sh_kernel, uh_kernel], 1).mH, 2) @ first.mH).flatten(1)


def _start_branch(features: Tensor, dense: Conv) -> tuple[Tensor, Tensor]:
    """Fit `dense` and a strided kernel before it; return the kernel and what both leave over."""
    patches = regroup(features, POSITIONS)
    kernel = components(patches, CHANNELS)
    kept = (patches @ kernel).flatten(1)
    # With a quarter-turned copy of every sample, the real solution does not depend on phase.
    basis = components(as_real(torch.cat([kept, kept * 1j])), dense.matrix.shape[1])
    dense.matrix.copy_(basis)
    explained = regroup(as_complex(as_real(kept) @ basis @ basis.T), POSITIONS) @ kernel.mH
    return kernel, features - explained.reshape(features.shape)


class Body(nn.Module):
    """HybridCVLNet's encoder for another decoder, which has no place for scatterers or logits."""

    def __init__(self, values: int) -> None:
        super().__init__()
        self.trunk = Encoder(values // 2, values - values // 2, 2 * SIDE)
        self.start = self.trunk.start

    def forward(self, planes: Tensor) -> Tensor:
        x = from_planes(planes)
        return torch.cat(self.trunk.compress(x, self.trunk.class_features(x))[:2], 1)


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


class HybridCvlNet(Network):
    """The codeword (eq. 8) has M entries in all.

    They are 8 peaks, 7 logits, M/2 - 7 category and M/2 - 16 complementary values, and as indices
    the peaks' 8 places. `polar_mask` keeps the generator tower to the stars around those places.
    """

    hybrid = True
    label_weight = 0.3
    indexed_values = PEAKS

    encoder: Encoder | any_encoder.Encoder
    heads: CategoryHeads
    decoder: Decoder

    def __init__(self, settings: NetworkSettings, card: Card) -> None:
        super().__init__(settings, card)
        category, complementary = self.entries // 2 - LOGITS, self.entries // 2 - 2 * PEAKS
        if complementary < 1:
            raise InputError("hybridcvlnet's codeword does not fit ratio 64; it takes 4 to 32")
        if settings.stems > 1:
            raise InputError("hybridcvlnet has no stem for each task; hard sharing needs stnet")
        self.fields = [PEAKS, LOGITS, category, complementary]
        self.dense_values = category + complementary
        self.polar_mask = settings.polar_mask
        self.fpb_channels = settings.fpb_channels
        self.scatterers = Scatterers(SIDE)
        if card.native:
            self.encoder = Encoder(category, complementary, self.fpb_channels)
        else:
            self.encoder = any_encoder.Encoder(card.architecture, self.dense_values, residual=True)
        classifier = Csra(CLASS_CHANNELS, settings.csra_temperatures, settings.csra_residual)
        self.heads = CategoryHeads(classifier, _FEATURES, SIDE)
        self.quantiser = Quantiser(sum(self.fields), self.scatterers.sizes)
        self.decoder = Decoder(category, complementary)

    def classify(self, h: Tensor) -> Classes:
        return self.encoder.classify(to_map(h), self.classifier)

    def encode(self, h: Tensor, classes: Classes | None = None) -> Codeword:
        logits, features = classes or self.classify(h)
        values, scatterer_map = self.encoder(to_map(h), features)
        peaks, places = self.scatterers.find(scatterer_map)
        return Codeword(torch.cat([peaks, logits * _LOGIT_SCALE, values], 1), places)

    def decode(self, code: Codeword) -> Tensor:
        """Eq. 13."""
        return self._refine(*self._towers(code))

    def decode_augmented(
        self, code: Codeword, sigma: float, generator: torch.Generator
    ) -> list[Tensor]:
        """Return ĥ, and h̃ from the features α⊙M_RT + β, α ~ N(1, σ²), β ~ N(0, σ²) (eq. 12)."""
        m_rt, f_si = self._towers(code)
        real = as_real(m_rt)
        alpha, beta = torch.normal(0, sigma, (2, *real.shape), generator=generator).to(real)
        augmented = as_complex(real * alpha.add_(1) + beta)
        return [self._refine(m, f_si) for m in (m_rt, augmented)]

    def side_losses(self, h: Tensor, code: Codeword) -> list[Tensor]:
        if isinstance(self.encoder, Encoder):
            return []
        return [self.encoder.unexplained(to_map(h), code.values[:, -self.dense_values :])]

    def category_map(self, code: Codeword) -> Tensor:
        """Return f_DMB (eq. 10), `[batch, angle, delay]`."""
        return self.heads.distribution(code.values.split(self.fields, 1)[1])

    @torch.no_grad()
    def start_decoder(self, h: Tensor) -> None:
        """The decoder mirrors the linear path of its own encoder, which is fitted too."""
        own = self.encoder
        if not isinstance(own, Encoder):
            own = Encoder(self.fields[2], self.fields[3], self.fpb_channels)
        self.decoder.rt.resample.matrix.copy_(own.start(to_map(h)))
        self.decoder.sh_dense.matrix.copy_(own.sh_dense.matrix.T)
        self.decoder.uh_dense.matrix.copy_(own.uh_dense.matrix.T)

    def _towers(self, code: Codeword) -> tuple[Tensor, Tensor]:
        peaks, logits, d_sh, d_uh = code.values.split(self.fields, 1)
        # f_DMB is a distribution of power, so amplitudes follow its root.
        gt_weight = (self.heads.distribution(logits) * SIDE**2 + 1e-6).sqrt()
        if self.polar_mask:
            gt_weight = gt_weight * self.scatterers.polar_mask(code.indices)
        m_rt = self.decoder(d_sh, d_uh, self.heads.cmi(logits), gt_weight)
        return m_rt, self.scatterers.unpool(peaks, code.indices)

    def _refine(self, m_rt: Tensor, f_si: Tensor) -> Tensor:
        return from_map(self.decoder.rb(m_rt + f_si))


def _to_features(flat: Tensor) -> Tensor:
    return as_complex(regroup(flat, POSITIONS))
