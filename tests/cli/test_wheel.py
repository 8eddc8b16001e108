import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[2]


def test_the_wheel_runs_the_demo_from_another_folder(tmp_path):
    site = tmp_path / "site"
    install = ["pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", *install, "--target", site, PROJECT], check=True)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "fedcsi"}

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "text": True}
        return subprocess.run([sys.executable, *arguments], check=True, **options).stdout

    assert python("-c", "import fedcsi; print(fedcsi.__file__)").startswith(str(site))
    small = ["methods=frozen,dt", "seeds=0", "samples=20", "test_samples=8", "federation.rounds=1"]
    printed = python(site / "bin" / "fedcsi", "run", *small, "source_test_samples=5")
    (page,) = tmp_path.glob("runs/demo-*/report.html")
    assert str(page.relative_to(tmp_path)) in printed
