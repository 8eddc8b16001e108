"""Reports that are a fixed row of unsigned fields, high bit first."""

import numpy as np

from fedcsi.codecs.codec import Reports, report_bytes


def _shifts(widths: np.ndarray) -> np.ndarray:
    """Return, for each bit of the report, its place within its field."""
    return np.repeat(np.cumsum(widths), widths) - 1 - np.arange(widths.sum())


def pack(fields: np.ndarray, widths: np.ndarray, bits: int) -> Reports:
    """Turn int64 `[sample, field]` into reports of `bits`, which is at least the sum of widths."""
    digits = np.zeros((len(fields), 8 * report_bytes(bits)), np.uint8)
    digits[:, : widths.sum()] = np.repeat(fields, widths, axis=1) >> _shifts(widths) & 1
    return np.packbits(digits, axis=1)


def unpack(reports: Reports, widths: np.ndarray) -> np.ndarray:
    """Undo `pack`. Every width is at least one."""
    digits = np.unpackbits(reports, axis=1, count=widths.sum()).astype(np.int64)
    return np.add.reduceat(digits << _shifts(widths), np.cumsum(widths) - widths, axis=1)
