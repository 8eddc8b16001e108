import re
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import pytest
from pydantic import BaseModel

from fedcsi.adapt.recipes import PretrainSettings
from fedcsi.config import RunConfig
from fedcsi.federation.method import METHODS
from fedcsi.models.networks import ENCODERS

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
        )
        if "runs/" not in block
    ]


@pytest.mark.parametrize("example", blocks("python"))
def test_the_python_examples_run(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    with patch.dict(ENCODERS), patch.dict(METHODS):
        exec(example, names)
    assert capsys.readouterr().out or names["estimate"].shape == names["h"].shape


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def keys(settings, prefix=""):
    for name, value in settings:
        if isinstance(value, BaseModel) and name != "data":
            yield from keys(value, f"{name}.")
        else:
            yield prefix + name


def test_the_registries_are_where_earlier_manuals_put_them():
    for old, new in {
        "federation.method:METHODS": "federation:METHODS",
        "federation.aggregation:AGGREGATORS": "federation:AGGREGATORS",
        "models.networks:ENCODERS": "models:ENCODERS",
        "data.scenarios:SCENARIOS": "data:SCENARIOS",
    }.items():
        assert resolve_name(f"fedcsi.{old}") is resolve_name(f"fedcsi.{new}")


def test_every_config_key_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    every = [*keys(RunConfig()), *keys(PretrainSettings())]
    assert [key for key in every if f"`{key}`" not in text] == []
