"""The combinatorial number system: a k-subset of range(n) as one integer below C(n, k).

The positions c₁ < … < c_k have the rank Σ C(c_i, i).
"""

import math
from collections.abc import Sequence


def rank(positions: Sequence[int]) -> int:
    """Return the rank of ascending, distinct `positions`."""
    total = term = previous = 0
    for order, position in enumerate(positions, 1):
        gap = position - previous
        if term and gap < order:  # a short product then leads from one term to the next
            term = term * math.perm(position, gap) // (order * math.perm(position - order, gap - 1))
        else:
            term = math.comb(position, order)
        total += term
        previous = position
    return total


def unrank(index: int, size: int, count: int) -> list[int]:
    """Return the ascending `count` positions below `size` with rank `index` < C(size, count)."""
    positions: list[int] = []
    above, term = size, math.comb(size, count)
    for order in range(count, 0, -1):
        if index == 0:
            return [*range(order), *reversed(positions)]
        # Here term = C(above, order) > index. C(c, i) ≈ (c − (i − 1)/2)^i / i!, taken as a ratio
        # to that term, guesses the position; integer steps settle it, whatever the rounding.
        centre = (order - 1) / 2
        shrink = math.exp((math.log(index) - math.log(term)) / order)
        position = min(max(int(centre + (above - centre) * shrink), order), above - 1)
        gap = above - position
        if gap < order:
            term = term * math.perm(above - order, gap) // math.perm(above, gap)
        else:
            term = math.comb(position, order)
        while term > index:
            position, term = position - 1, term * (position - order) // position
        while (larger := term * (position + 1) // (position + 1 - order)) <= index:
            position, term = position + 1, larger
        positions.append(position)
        index -= term
        above, term = position, term * order // (position - order + 1)
    return positions[::-1]
