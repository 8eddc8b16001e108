import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from fedcsi import api
from fedcsi.cli.main import main

NET = "hybridcvlnet-16"
BRIEF = "ues=1 federation.rounds=1 source_test_samples=0"


@pytest.fixture
def fedcsi(tmp_path, monkeypatch, capsys, indoor_file):
    monkeypatch.chdir(tmp_path)
    shutil.copy(indoor_file, "in.h5")

    def call(line, status=0):
        assert main(shlex.split(line)) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return call


@pytest.mark.parametrize("model", [model.name for model in api.models() if not model.ports])
def test_eval_reports_what_encode_and_decode_give(fedcsi, tmp_path, model):
    fedcsi(f"encode {model} in.h5 --bits 605 --out reports")
    content = (tmp_path / "reports").read_bytes()
    assert len(content) == 256 + 40 * 76
    reports = np.frombuffer(content[256:], np.uint8).reshape(40, 76)
    assert not (reports[:, -1] & 0b111).any()
    (tmp_path / "reversed").write_bytes(content[:256] + reports[::-1].tobytes())
    fedcsi(f"decode {model} reversed --out out.h5")
    with h5py.File("in.h5") as true, h5py.File("out.h5") as decoded:
        h, estimate = true["h"][:], decoded["h"][:][::-1]
    error = h / np.linalg.norm(h, axis=(1, 2), keepdims=True) - estimate
    figures = json.loads(fedcsi(f"eval {model} in.h5 --bits 605 --json"))
    assert figures["nmse_db"] == pytest.approx(10 * np.log10((abs(error) ** 2).sum() / 40), 1e-4)
    assert (figures["samples"], figures["bits"], figures["sgcs"]) == (40, 605, None)
    assert 0 < figures["rho"] <= 1


def test_adapt_then_eval_averages_the_ues_errors(fedcsi):
    settings = "federation.rounds=1 federation.vote=false"
    printed = fedcsi(f"adapt {NET} in.h5 {settings} --method da-f --ues 2 --out m")
    assert "report.html" in printed
    each = [json.loads(fedcsi(f"eval m in.h5 --ue {ue} --json"))["nmse_db"] for ue in range(2)]
    mean = json.loads(fedcsi("eval m in.h5 --json"))["nmse_db"]
    assert each[0] != each[1]
    assert 10 ** (mean / 10) == pytest.approx(np.mean(10 ** (np.array(each) / 10)))
    assert json.loads(fedcsi("report m --json"))
    fedcsi("encode m in.h5 --ue 1 --out reports")
    assert "another model" in fedcsi(f"decode {NET} reports --out out.h5", 2)
    for encoder in Path("m").glob("encoder-*"):
        encoder.unlink()
    fedcsi("decode m reports --out out.h5")
    assert "no UE 2" in fedcsi("encode m in.h5 --ue 2 --out more", 2)


def test_generate_info_and_models(fedcsi):
    fedcsi("data generate cdl antennas=8 taps=16 -n 12 --seed 4 --out cdl.h5")
    assert "sample 12, delay 16, angle 8" in fedcsi("data info cdl.h5")
    assert np.array_equal(
        api.read_csi("cdl.h5").h, api.generate("cdl", 12, 4, antennas=8, taps=16).h
    )
    assert NET in fedcsi("models")
    assert fedcsi("--version").startswith("fedcsi 0.")
    assert "unquantised" in fedcsi(f"eval {NET} in.h5 --bits 4096")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu", "No such command"),
        (f"encode {NET} in.h5", "--out"),
        (f"encode {NET} in.h5 --bits many --out x", "many"),
        (f"encode {NET} in.h5 --bits 0 --out x", "bits must be"),
        (f"encode {NET} in.h5 --effort hard --out x", "unknown effort"),
        (f"encode {NET} in.h5 --out in.h5", "is the input"),
        (f"encode {NET} in.h5 --out .", "is a folder"),
        (f"encode {NET} in.h5 --out in.h5/x", "in.h5"),
        (f"encode {NET} nan.h5 --out x", "39"),
        (f"encode {NET} cut.h5 --out x", "truncated"),
        (f"eval {NET} empty", "empty"),
        (f"eval {NET} nothing.h5", "nothing.h5"),
        (f"eval {NET} in.h5 --ue -1", "no UE -1"),
        ("eval . in.h5", "no model.json"),
        (f"decode {NET} in.h5 --out x", "not a reports file"),
        (f"decode {NET} empty --out x", "empty"),
        (f"decode {NET} short --out x", "truncated"),
        (f"decode {NET} long --out x", "too long"),
        (f"decode {NET} garbled --out x", "damaged"),
        (f"decode {NET} nothing --out x", "nothing"),
        (f"adapt {NET} nan.h5 --out x", "39"),
        (f"adapt {NET} in.h5 --ues 41 --out x", "41 UEs"),
        (f"adapt {NET} in.h5 --test in.h5 --out x", "both"),
        (f"adapt {NET} in.h5 --engine docker --out x", "unknown engine"),
        (f"adapt {NET} in.h5 --out empty", "is a file"),
        ("run demmo", "did you mean 'demo'"),
        ("run demo ues", "KEY=VALUE"),
        ("run train-hybridcvlnet-16", "fedcsi train"),
        ("train demo --out x", "trainer"),
        ("report .", "not a finished run"),
        ("data generate cld -n 1 --out x", "did you mean 'cdl'"),
        ("data generate cdl seed=1 -n 1 --out x", "seed"),
    ],
)
def test_a_mistake_gives_one_line_status_2_and_no_output(fedcsi, tmp_path, line, message):
    fedcsi(f"encode {NET} in.h5 --out good")
    good, whole = (tmp_path / "good").read_bytes(), (tmp_path / "in.h5").read_bytes()
    damaged = {
        "short": good[:-1],
        "long": good + b"\0",
        "garbled": good.replace(b'"bits"', b'"bats"'),
        "empty": b"",
        "cut.h5": whole[: len(whole) // 2],
        "nan.h5": whole,
    }
    for name, content in damaged.items():
        (tmp_path / name).write_bytes(content)
    with h5py.File("nan.h5", "r+") as file:
        file["h"][39, 0, 0] = np.nan
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    printed = fedcsi(line, 2)
    assert printed.startswith("error: ") and printed.count("\n") == 1
    assert message in printed
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("line", "started", "stop"),
    [
        ("data generate cost2100-outdoor -n 100000 --out x.h5", ".x.h5.*", signal.SIGTERM),
        (f"adapt {NET} in.h5 local.epochs=100000 --out x", "x/*/jobs/*/job.json", signal.SIGINT),
    ],
)
def test_a_signal_stops_long_work_with_one_line_and_no_partial_file(fedcsi, line, started, stop):
    command = [sys.executable, "-m", "fedcsi", *line.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not list(Path().glob(started)):
                assert process.poll() is None
                time.sleep(0.02)
            time.sleep(1)  # into the work itself
            process.send_signal(stop)
            printed = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert (process.returncode, printed.count("\n")) == (130, 1)
    assert not list(Path().rglob("*.part"))


def test_output_goes_through_a_link_and_never_replaces_a_special_file(fedcsi):
    Path("link").symlink_to("real")
    fedcsi("encode topk in.h5 --out link")
    assert Path("link").is_symlink() and Path("real").stat().st_size > 256
    os.mkfifo("pipe")
    assert "not a regular file" in fedcsi("encode topk in.h5 --out pipe", 2)
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize(
    ("line", "absent"),
    [
        ("--help", "numpy"),
        (f"eval {NET} in.h5", "flwr"),
        ("eval atc in.h5", "torch"),
        (f"adapt {NET} in.h5 {BRIEF} --out x", "sympy"),
        (f"adapt topk in.h5 {BRIEF} --out x", "scipy.stats"),
    ],
)
def test_heavy_imports_are_lazy(fedcsi, line, absent):
    code = "import sys; from fedcsi.cli.main import main; main(sys.argv[2:]); print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", code, "", *line.split()], capture_output=True)
    modules = result.stdout.decode().splitlines()[-1].split()
    assert "typer" in modules and absent not in modules


def test_help_explains_the_arguments_and_has_no_markup(fedcsi):
    text = fedcsi("adapt --help")
    assert "A name from `fedcsi models`" in text and "[required]" in text and "\\" not in text


QUICK_MISTAKES = {
    "run roundz=1": "unknown key",
    "run methods=dah": "unknown method",
    "run model=hybridcvlnet16": "unknown model",
    "run 'methods=[{method: dt, control: pool}]'": "unknown control",
    "run 'methods=[{method: dt, set: {federation.aggregator: mean}}]'": "unknown aggregator",
    "run data=indoor": "unknown scenario",
    "run data=missing.h5": "missing.h5 does not exist",
    "run shards=env": "unknown shard rule",
    "run encoder=crnt": "unknown encoder",
    "run --engine docker": "unknown engine",
    "run drift online.fallback=top": "unknown model",
    "run model=own train.own.network.architecture=crnt": "train.own: unknown architecture",
    "adapt atc in.h5 --method fed --out x": "unknown method",
    "adapt act in.h5 --out x": "unknown model",
    "adapt atc missing.h5 --out x": "missing.h5 does not exist",
    "adapt atc in.h5 --test missing.h5 --out x": "missing.h5 does not exist",
    "adapt atc in.h5 --engine docker --out x": "unknown engine",
    "sweep demo uess=2,4": "unknown key",
    "sweep demo federation.aggregator=fedavg,mean": "at federation.aggregator=mean: unknown",
    "train train-klt trainer=kl --out x": "unknown trainer",
    "train train-klt data=missing.h5 --out x": "missing.h5 does not exist",
    "train train-atc 'sources=[{scenario: cld}]' --out x": "unknown scenario",
    "train train-crnet-16 'tasks=[{encoder: crnt}]' --out x": "unknown encoder",
    "train train-crnet-16 epochz=1 --out x": "did you mean 'epochs'",
    "train train-atc lr=5 --out x": "lr: Input should be less",
    "run model=own train.own.network.ratio=7": "train.own: network.ratio",
    "run ues=2,4": "give several to `fedcsi sweep`",
    "run --ues 2": "as ues=VALUE",
    "eval atc H.mat --axes sample,antenna": "with `fedcsi data import`",
    "adapt in.h5 atc --out x": "goes before the data",
    "train train-separate pairs=missing --out x": "missing does not exist",
    # The plugin's method counts, so the mistake is the one that is checked after it.
    "run methods=mine data=indoor": "unknown scenario",
}


def test_a_wrong_name_is_told_before_any_slow_library_is_imported(fedcsi):
    Path("plugin.py").write_text("from fedcsi.federation import METHODS; METHODS['mine'] = 'a:B'")
    code = (
        "import shlex, sys; from fedcsi.cli.main import main\n"
        "assert all(main(shlex.split(line)) == 2 for line in sys.argv[1:]); print(*sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", code, *QUICK_MISTAKES],
        env=os.environ | {"FEDCSI_PLUGINS": "plugin.py"},
        capture_output=True,
        text=True,
        check=True,
    )
    for message, told in zip(QUICK_MISTAKES.values(), result.stderr.splitlines(), strict=True):
        assert message in told
    assert not {"numpy", "h5py", "scipy", "torch", "flwr", "ray"} & set(result.stdout.split())
