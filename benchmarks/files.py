"""Time and peak memory of `fedcsi data import`, beside plain loading with SciPy, h5py or NumPy.

    python benchmarks/files.py [--samples 10000 100000] [--forms v5 v7.3 ...] [--scratch DIR]

Each file is made here, with the shape of CsiNet's `HT`, and removed again: 100,000 samples take up
to 2.5 GB of disk at a time. Each figure is that of a process of its own, start-up included. Plain
loading only reads the array; importing also checks it, converts it and writes it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The parent stays small, since Linux starts a child's peak at the memory of its parent.
MAKE = """
import sys, h5py, numpy as np, scipy.io
path, samples = sys.argv[1], int(sys.argv[2])
decay = np.tile(0.05 * 0.8 ** np.arange(32), 64)
HT = np.random.default_rng(0).standard_normal((samples, 2048))
HT *= decay
HT += 0.5
"""
V73 = """
with h5py.File(path, "w", userblock_size=512) as file:
    stored = file.create_dataset("HT", HT.shape[::-1], HT.dtype, chunks=(2048, 4), compression=1)
    for start in range(0, samples, 1000):
        stored[:, start : start + 1000] = HT[start : start + 1000].T
with open(path, "r+b") as file:
    file.write(b"MATLAB 7.3 MAT-file".ljust(128))
"""
SCIPY = "import scipy.io; scipy.io.loadmat(path)"
H5PY = "import h5py; h5py.File(path)['HT'][()]"
#: The file's name, the code that writes it and the code that loads it.
FORMS = {
    "v5": ("a.mat", "scipy.io.savemat(path, {'HT': HT})", SCIPY),
    "v7": ("a.mat", "scipy.io.savemat(path, {'HT': HT}, do_compression=True)", SCIPY),
    "v7.3": ("a.mat", V73, H5PY),
    "hdf5": ("a.h5", "h5py.File(path, 'w')['HT'] = HT", H5PY),
    "npy": ("a.npy", "np.save(path, HT)", "import numpy; numpy.load(path)"),
    "csv": (
        "a.csv",
        "np.savetxt(path, HT, '%.7g', ',')",
        "import numpy; numpy.loadtxt(path, delimiter=',')",
    ),
}


def measure(*arguments: object) -> tuple[float, float]:
    """Run Python, and return its seconds and its peak resident MiB."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.PIPE) as child:
        assert child.stderr
        said = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(said.decode())
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return time.perf_counter() - start, usage.ru_maxrss / unit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=["v5", "v7.3", "hdf5", "npy"])
    parser.add_argument("--scratch", type=Path, help="where to make the files")
    options = parser.parse_args()
    print("| Format | Samples | File, MB | Import, s | Import, MiB | Load, s | Load, MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for form in options.forms:
        name, write, load = FORMS[form]
        for samples in options.samples:
            with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
                path, out = Path(folder, name), Path(folder, "out.h5")
                measure("-c", MAKE + write, path, samples)
                ours = measure("-m", "fedcsi", "data", "import", path, "--out", out)
                plain = measure("-c", f"import sys; path = sys.argv[1]; {load}", path)
                figures = " | ".join(f"{s:.1f} | {mib:,.0f}" for s, mib in (ours, plain))
                size = path.stat().st_size / 1e6
                print(f"| {form} | {samples:,} | {size:,.0f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
