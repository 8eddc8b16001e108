"""What to tell a user about the delay rows that an import keeps."""

import math

import numpy as np

#: Below this share of the energy, a longer window is suggested.
_ENOUGH = 0.95
#: A window of the same length is suggested if it has under half the loss, and that loss matters.
_NOTABLE_LOSS = 1e-3
#: A profile of so many rows is flat if no half of it holds this share of the energy.
_FLAT_ROWS, _FLAT_SHARE = 16, 0.6


def described(kept: float) -> str:
    """Return words for the share of the energy that was `kept`, and for the loss."""
    words = f"{100 * kept:.2f} % of the energy"
    if (lost := 1 - kept) > 1e-10:
        words += f"; the loss, {10 * math.log10(lost):.1f} dB, is not part of NMSE"
    return words


def advice(profile: np.ndarray, taps: int, kept: float) -> list[str]:
    """Name a better window than one of `taps` rows that `kept` a share of a delay `profile`.

    That is one of the same length or else, for enough energy, of the least multiple of 8.
    """
    rows, running = len(profile), np.cumsum([0, *profile, *profile])

    def shares(length: int) -> np.ndarray:
        """Return the energy of the circular window at each start."""
        return running[length : length + rows] - running[:rows]

    if rows >= _FLAT_ROWS and shares(rows // 2).max() < _FLAT_SHARE:
        return [
            "the energy is spread evenly over all delays, unlike that of a channel with its "
            "subcarriers in order; check the axes"
        ]
    if kept >= _ENOUGH and 1 - kept < max(2 * (1 - shares(taps).max()), _NOTABLE_LOSS):
        return []
    while shares(taps).max() < _ENOUGH:
        taps = min(taps // 8 * 8 + 8, rows)
    first = 0 if kept < _ENOUGH <= shares(taps)[0] else int(shares(taps).argmax())
    start = f" --first-tap {first - rows * (first > rows // 2)}" * bool(first)
    return [f"`data import --taps {taps}{start}` would keep {100 * shares(taps)[first]:.2f} %"]
