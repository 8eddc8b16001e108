"""The accuracy of `hybridcvlnet-16`: on unseen CDL beside PCA, and adapted to a file.

    python benchmarks/hybridcvlnet.py [TRAIN.h5 TEST.h5] [--methods dt da-h]

PCA is fitted on 20,000 other CDL samples, and keeps 64 complex components as 128 float values. With
two files, each method runs as `fedcsi adapt` does by default, and is scored as by `fedcsi eval`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from fedcsi import api
from fedcsi.csi.transforms import unit_energy

MODEL = "hybridcvlnet-16"


def pca_nmse_db(fit: np.ndarray, test: np.ndarray, components: int) -> float:
    """Return the NMSE of keeping the leading complex components of `fit`."""
    fit, test = (unit_energy(h).reshape(len(h), -1) for h in (fit, test))
    basis = np.linalg.eigh(fit.conj().T @ fit)[1][:, -components:]
    return float(10 * np.log10(1 - (np.abs(test @ basis) ** 2).sum(axis=1).mean()))


def on_source(unseen: Path) -> None:
    """Print the pretrained model's figures."""
    pca_db = pca_nmse_db(api.generate("cdl", 20_000, seed=2).h, api.read_csi(unseen).h, 64)
    print("| Codec | Bits | NMSE, dB | OF1 | CF1 |\n|---|---|---|---|---|")
    print(f"| PCA | 4096 | {pca_db:.2f} | | |")
    for bits in (4096, 1024, 512, 256):
        result = api.evaluate(MODEL, unseen, bits=bits)
        print(f"| {MODEL} | {bits} | {result.nmse_db:.2f} | {result.of1:.2%} | {result.cf1:.2%} |")


def on_target(train: Path, test: Path, methods: list[str], folder: Path) -> None:
    """Print one row for each method."""
    print("\n| Method | NMSE, dB | rho | Source OF1 | Forgetting, dB | Uplink, MB |")
    print("|---" * 6 + "|")
    for method in methods:
        run = api.adapt(MODEL, train, method=method, out=folder / method)
        result, (arm,) = api.evaluate(run.folder, test), run.report.summary.arms
        print(
            f"| {method} | {result.nmse_db:.2f} | {result.rho:.3f} | {arm.source_of1:.1%} "
            f"| {arm.source_forgetting_db:.1f} | {arm.uplink_bytes / 1e6:.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", type=Path, nargs="*", help="a training file and a test file")
    parser.add_argument("--methods", nargs="+", default=["frozen", "dt", "da-d", "da-f", "da-h"])
    arguments = parser.parse_args()
    if len(arguments.files) not in (0, 2):
        parser.error("give a training file and a test file, or neither")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        api.generate_file("cdl", 5000, folder / "unseen.h5", seed=1)
        on_source(folder / "unseen.h5")
        if arguments.files:
            on_target(*arguments.files, arguments.methods, folder)


if __name__ == "__main__":
    main()
