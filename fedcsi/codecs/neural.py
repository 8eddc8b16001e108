"""A network as a codec: its indices, then its quantised values, as bits."""

from typing import Any

import numpy as np
import torch

from fedcsi.arrays import Arrays
from fedcsi.codecs import bitfields
from fedcsi.codecs.codec import Codec, Reports, Shape
from fedcsi.csi.transforms import Csi
from fedcsi.errors import InputError
from fedcsi.models.base import Codeword
from fedcsi.models.categories import predict
from fedcsi.models.complexity import measure
from fedcsi.models.networks import load_network
from fedcsi.records import Complexity

_BATCH = 32  # keeps the feature maps in cache
_LARGEST_VALUE = 1e6  # far beyond any encoder's; a damaged float32 report still decodes finitely


class NeuralCodec(Codec):
    """Any decoder with any encoder. The gNB has no encoder, and a UE may have no decoder."""

    any_encoder = True

    def __init__(self, settings: dict[str, Any], shared: Arrays, private: Arrays) -> None:
        self.network = load_network(settings, shared | private)
        self.quantiser, self.shape = self.network.quantiser, self.network.shape
        self.default_bits = self.quantiser.default_bits
        self.unquantised_bits = self.quantiser.unquantised_bits

    def check(self, bits: int, shape: Shape) -> None:
        if shape != self.network.shape:
            raise InputError(
                "this network codes {} x {} CSI (delay x angle), and the data is {} x {}; "
                "atc and topk take any size".format(*self.network.shape, *shape)
            )
        self.quantiser.widths(bits)

    @torch.inference_mode()
    def codewords(self, h: Csi) -> Codeword:
        """Return the codewords of unit-energy samples, before quantisation."""
        if not hasattr(self.network, "encoder"):
            raise InputError(
                "this model has no encoder: a deployment's server keeps the decoder alone, and "
                "each node keeps a model with its own UEs' encoders"
            )
        codes = [self.network.encode(batch) for batch in _batches(h)]
        return Codeword(*map(torch.cat, zip(*codes, strict=True)))

    @torch.inference_mode()
    def encode(self, h: Csi, bits: int, effort: str = "default") -> Reports:
        values, indices = self.codewords(h)
        widths = self._value_widths(bits)
        if widths is None:
            cells = values.float().numpy().view(np.uint32)
        else:
            cells = self.quantiser.to_cells(values, widths).long().numpy()
        return bitfields.pack(np.hstack([indices.numpy(), cells]), self._layout(widths), bits)

    @torch.inference_mode()
    def decode(self, reports: Reports, bits: int, shape: Shape) -> Csi:
        sizes, widths = self.quantiser.index_sizes, self._value_widths(bits)
        places, cells = np.hsplit(bitfields.unpack(reports, self._layout(widths)), [len(sizes)])
        indices = torch.from_numpy(places % np.array(sizes, int))
        if widths is None:
            floats = torch.from_numpy(cells.astype(np.uint32).view(np.float32)).double()
            values = floats.nan_to_num().clamp(-_LARGEST_VALUE, _LARGEST_VALUE)
        else:
            values = self.quantiser.from_cells(torch.from_numpy(cells).double(), widths)
        codes = map(Codeword, values.split(_BATCH), indices.split(_BATCH))
        return torch.cat([self.network.decode(code).to(torch.complex64) for code in codes]).numpy()

    @torch.inference_mode()
    def classify(self, h: Csi) -> np.ndarray:
        return torch.cat([predict(self.network.classify(b)[0]) for b in _batches(h)]).numpy()

    @torch.inference_mode()
    def category_maps(self, h: Csi) -> np.ndarray | None:
        maps = self.network.category_map(self.codewords(h))
        return None if maps is None else maps.mT.numpy()

    def complexity(self) -> Complexity:
        return measure(self.network)

    def _value_widths(self, bits: int) -> np.ndarray | None:
        """Return None where values travel as float32."""
        return None if self.is_unquantised(bits) else self.quantiser.widths(bits)

    def _layout(self, widths: np.ndarray | None) -> np.ndarray:
        values = np.full(self.quantiser.values, 32) if widths is None else widths
        return np.array([*self.quantiser.index_widths, *values])


def _batches(h: Csi) -> tuple[torch.Tensor, ...]:
    return torch.from_numpy(h.astype(np.complex128)).split(_BATCH)
