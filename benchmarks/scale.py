"""Time and memory against the UEs, the share of them that is sampled, and the rounds.

    python benchmarks/scale.py [networks sampled atc rounds long] [--engine local]

Each UE has a few CDL samples, so that the figures show the federation's own cost.
"""

import argparse
import tempfile
from pathlib import Path

from processes import fedcsi

from fedcsi.records import load_record

#: Model and method, UEs, samples of each, participation, rounds.
CASES = {
    "networks": [
        ("hybridcvlnet-16 methods=dt", 102, 5, 1, 1),
        ("hybridcvlnet-16 methods=dt", 1024, 5, 1, 1),
    ],
    "sampled": [("klt methods=klt", 1000, 5, share, 1) for share in (0.1, 1)],
    "atc": [("atc methods=atc-federated", ues, 2, 1, 1) for ues in (1000, 10_000)],
    "rounds": [("hybridcvlnet-16 methods=dt", 4, 10, 1, rounds) for rounds in (10, 100)],
    "long": [("klt methods=klt", 2, 5, 1, rounds) for rounds in (100, 1000)],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--engine", default="local")
    arguments = parser.parse_args()
    print("| Model | UEs | Sampled | Rounds | Rounds, s | Whole, s | Peak, MiB | Server's, MiB |")
    for model, ues, each, share, rounds in (c for part in arguments.parts for c in CASES[part]):
        with tempfile.TemporaryDirectory() as folder:
            config, out = Path(folder, "config.yaml"), Path(folder, "out")
            config.write_text("data: cdl")
            cost = fedcsi(
                f"run {config} model={model} ues={ues} samples={ues * each} seeds=41 "
                f"federation.participation={share} federation.rounds={rounds} "
                f"--engine {arguments.engine} --out {out}"
            )
            (trial,) = load_record(out).trials
        print(
            f"| {trial.model} | {ues:,} | {trial.rounds[1].sampled:,} | {rounds} "
            f"| {trial.seconds:.1f} | {cost.seconds:.1f} | {cost.peak_mib:,.0f} "
            f"| {cost.own_mib:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
