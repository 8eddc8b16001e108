"""NMSE against bits, traffic and speed of `topk` and `klt`.

    python benchmarks/baselines.py DATA

DATA is a folder of NAME-train.h5 and NAME-test.h5 pairs. `klt` adapts to each training file over 8
UEs, and every score comes from the test file, through real reports. Speed is CPU time on one thread
at 512 bits, after a warm-up call.
"""

import argparse
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from fedcsi import api
from fedcsi.codecs.codec import Codec
from fedcsi.codecs.model import load_model
from fedcsi.codecs.scoring import score
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.csifile import read_csi
from fedcsi.data.dataset import CsiSet
from fedcsi.errors import InputError

BITS = (64, 128, 256, 512, 1024, 2048, 4096)
TIMED_BITS = 512
UES = 8


def milliseconds(codec: Codec, data: CsiSet) -> tuple[float, float]:
    """Return the time to encode and to decode one report of a batch."""
    h = unit_energy(data.h)
    started = time.process_time()
    reports = codec.encode(h, TIMED_BITS)
    encoded = time.process_time()
    codec.decode(reports, TIMED_BITS, data.shape)
    return 1e3 * (encoded - started) / len(h), 1e3 * (time.process_time() - encoded) / len(h)


def rows(name: str, train: Path, test: CsiSet) -> None:
    """Print one row for each codec."""
    with tempfile.TemporaryDirectory() as folder:
        run = api.adapt("klt", train, ues=UES, out=Path(folder, "run"))
        adapted = load_model(run.folder).codec()
    (arm,) = run.report.summary.arms
    traffic = f"{arm.uplink_bytes / UES / 1e3:.1f} / {arm.downlink_bytes / UES / 1e3:.1f}"
    for label, codec, cost in [
        ("topk", load_model("topk").codec(), ""),
        ("klt, frozen", load_model("klt").codec(), ""),
        ("klt, adapted", adapted, traffic),
    ]:
        scores = " | ".join(f"{score(codec, test, bits).nmse_db:.2f}" for bits in BITS)
        speed = " / ".join(f"{ms:.3f}" for ms in milliseconds(codec, test))
        print(f"| {name} | {label} | {scores} | {speed} | {cost} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder of NAME-train.h5 and NAME-test.h5")
    trains = sorted(parser.parse_args().data.glob("*-train.h5"))
    if not trains:
        parser.error("the folder has no NAME-train.h5")
    payloads = " | ".join(map(str, BITS))
    print(f"| Data | Codec | {payloads} | Encode / decode, ms | Up / down for a UE, kB |")
    print("|---" * (len(BITS) + 4) + "|")
    for train in trains:
        name = train.name.removesuffix("-train.h5")
        try:
            with threadpool_limits(1):
                rows(name, train, read_csi(train.with_name(f"{name}-test.h5")))
        except InputError as error:
            print(f"| {name} | left out: {error} |")


if __name__ == "__main__":
    main()
