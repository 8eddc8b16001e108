"""The gNB's side: from a report to an estimate of the sample."""

from typing import NamedTuple

import numpy as np

from fedcsi.codecs.atc import header as headers
from fedcsi.codecs.atc import postfilter, rangecoder, stream
from fedcsi.codecs.atc.context import FIELDS, Frame, new_scratch
from fedcsi.codecs.atc.header import Header
from fedcsi.codecs.atc.parameters import Parameters
from fedcsi.codecs.atc.transform import Transform


class Parsed(NamedTuple):
    """All that a report says, in integers that are the same on every machine."""

    header: Header
    frame: Frame
    grid: np.ndarray


class Decoder:
    """The decoder for one model and shape. It keeps working memory: one for each thread."""

    def __init__(self, model: Parameters) -> None:
        self.model = model
        self._transform = Transform(model.shape, model.arrays["category.basis"])
        self._scratch = new_scratch()

    def decode(self, report: np.ndarray, bits: int) -> np.ndarray:
        """Return the complex64 `[delay, angle]` estimate from any uint8 `[ceil(bits/8)]`."""
        return self.reconstruct(*self.parse(report, bits))

    def parse(self, report: np.ndarray, bits: int) -> Parsed:
        """Read a report. Bits past the budget count as zero."""
        model, report = self.model, np.array(report, np.uint8)
        report[-1] &= 0xFF << (-bits % 8) & 0xFF
        coder = rangecoder.reader(report)
        header = headers.parse(
            lambda name, context: rangecoder.read(coder, report, model.header[name], context),
            bits,
        )
        frame, budget = headers.frame(model, header), headers.budget(model, header, bits)
        grid = np.zeros((model.shape[0] + 1, model.shape[1] + 1, FIELDS), np.int64)
        stream.read_coefficients(
            coder,
            report,
            grid,
            frame,
            model.context,
            model.flags,
            model.tokens,
            budget,
            self._scratch,
        )
        return Parsed(header, frame, grid)

    def reconstruct(self, header: Header, frame: Frame, grid: np.ndarray) -> np.ndarray:
        """Filter the coefficients and transform them back."""
        estimate, cells = np.empty(self.model.shape, np.complex64), postfilter.picture(grid, frame)
        postfilter.refine(grid, cells, frame, self.model.filter, self._scratch, estimate)
        # The sample has unit energy, so shrinking a longer estimate can only bring it closer.
        scale = min(header.delta, 1 / max(float(np.linalg.norm(estimate)), 1.0))
        return self._transform.invert(header, estimate * np.float32(scale))
