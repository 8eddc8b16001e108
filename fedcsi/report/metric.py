"""The figure that a data set is judged by: NMSE for channels, and SGCS for eigenvectors.

Pooling and ranking work on the mean error in dB, which for eigenvectors is that of 1 − SGCS. Each
such level then moves from its `nmse_db` field to the `sgcs` one, and differences stay in dB.
"""

from dataclasses import dataclass
from typing import Any

from fedcsi.report.cells import number

_KEY = "nmse_db"


@dataclass(frozen=True)
class Metric:
    """How to find and write a level."""

    #: Stands for `nmse_db` in the names of the summary's fields.
    key: str
    name: str
    unit: str
    digits: int
    #: Which way is better on a chart.
    better: str

    @property
    def axis(self) -> str:
        """The label of a chart's axis."""
        return f"{self.name}, {self.unit}" if self.unit else self.name

    def of(self, item: object, field: str = _KEY) -> Any:
        """Return the level, or the levels, that channels have in `field`."""
        return getattr(item, field.replace(_KEY, self.key))

    def noise(self, arm: Any, field: str = _KEY) -> float | None:
        """Return half the width of that level's interval."""
        return arm.ci95[field.replace(_KEY, self.key)]

    def is_worse(self, level: float, than: float) -> bool:
        """Whether `level` is worse by enough to show in its digits."""
        loss = than - level if self.better == "Higher" else level - than
        return loss > 10**-self.digits / 2

    def cell(self, level: float | None, noise: float | None = None) -> str | None:
        """Write a level, with its interval if it has one."""
        return number(level, noise, self.digits)

    def text(self, level: float | None) -> str:
        """Write a level with its unit."""
        return f"{self.cell(level)} {self.unit}".strip()


NMSE = Metric(_KEY, "NMSE", "dB", 2, "Lower")
SGCS = Metric("sgcs", "SGCS", "", 4, "Higher")
METRICS = {metric.key: metric for metric in (NMSE, SGCS)}


def to_sgcs(levels_db: Any) -> Any:
    """Turn 10·log10(1 − SGCS) into SGCS, in a list or a dictionary too."""
    if isinstance(levels_db, dict):
        return {key: to_sgcs(level) for key, level in levels_db.items()}
    if isinstance(levels_db, list):
        return [to_sgcs(level) for level in levels_db]
    return None if levels_db is None else 1 - 10 ** (levels_db / 10)


def in_sgcs(fields: Any) -> Any:
    """Move every level among nested `fields` to its SGCS name, and leave NMSE empty."""
    if isinstance(fields, list):
        return [in_sgcs(item) for item in fields]
    if not isinstance(fields, dict):
        return fields
    moved = {name: in_sgcs(value) for name, value in fields.items()}
    for name, value in fields.items():
        if _KEY in str(name):
            moved[name] = type(value)() if isinstance(value, dict | list) else None
            moved[name.replace(_KEY, SGCS.key)] = to_sgcs(value)
    return moved
