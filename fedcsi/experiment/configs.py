"""Config files, found by path or by name, and `KEY=VALUE` overrides."""

import copy
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from fedcsi import files, registry
from fedcsi.config import Source
from fedcsi.errors import InputError, unknown
from fedcsi.text import shown

Config = files.StrPath | Mapping[str, Any]

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the configs inside the package; in a checkout they lie beside it.
_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_MAX_BYTES = 2**20
_MAX_BASES = 8
_CSINET = "csinet_folder"
_CSINET_SETS = {"cost2100-indoor": "in", "cost2100-outdoor": "out"}


def shipped_configs() -> dict[str, Path]:
    """Return the configs that come with fedcsi, by name."""
    return {path.stem: path for path in sorted(_FOLDER.glob("*.yaml"))}


def load_config(config: Config, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the keys of a shipped config, a YAML file or a mapping, with dotted `overrides`.

    `base` names a config to start from. Under `scales` a config may name sets of overrides, of
    which `scale` picks one, by default the first. `csinet_folder` puts the CsiNet files of that
    folder in the place of the COST 2100 scenarios.
    """
    values, chosen = _with_bases(config), dict(overrides or {})
    if isinstance(scales := values.get("scales"), dict) and scales:
        del values["scales"]
        scale = str(chosen.pop("scale", values.pop("scale", next(iter(scales)))))
        registry.check(scales, "scale", scale)
        if not isinstance(scales[scale] or {}, dict):
            raise InputError(f"scales.{scale} must hold `key: value` lines")
        _update(values, scales[scale] or {})
    _update(values, chosen)
    if (folder := values.pop(_CSINET, None)) is not None:
        _use_csinet(values, Path(str(folder)).expanduser())
    return values


def _use_csinet(values: dict[str, Any], folder: Path) -> None:
    """Replace each COST 2100 source. A training that has none gets the indoor set."""
    if not folder.is_dir():
        raise InputError(f"{_CSINET}: {folder} is not a folder")
    replaced = []

    def source(value: Any, tested: bool) -> Any:
        if isinstance(value, list | tuple):
            return [source(item, tested) for item in value]
        scenario = value.get("scenario") if isinstance(value, dict) else value
        if not (isinstance(scenario, str) and scenario in _CSINET_SETS):
            return value
        replaced.append(scenario)
        parts = {"file": "train", "test_file": "test"} if tested else {"file": "train"}
        place = _CSINET_SETS[scenario]
        return {key: str(folder / f"DATA_H{part}{place}.mat") for key, part in parts.items()}

    def visit(node: Any, tested: bool) -> Any:
        if isinstance(node, list | tuple):
            return [visit(item, tested) for item in node]
        if not isinstance(node, dict):
            return node
        return {
            key: source(value, tested)
            if str(key).rpartition(".")[2] == "data"
            else visit(value, tested and key not in ("train", "training"))
            for key, value in node.items()
        }

    training = "trainer" in values
    if not training:
        values.setdefault("data", "cost2100-indoor")
    values.update(visit(values, tested=not training))
    if training and not replaced and "sources" not in values and "pairs" not in values:
        values["data"] = source("cost2100-indoor", tested=False)
    if not replaced:
        raise InputError(f"{_CSINET}: this config draws on neither {' nor '.join(_CSINET_SETS)}")


def _with_bases(config: Config, depth: int = 0) -> dict[str, Any]:
    given = dict(config if isinstance(config, Mapping) else _read(config))
    if (base := given.pop("base", None)) is None:
        return _update({}, given)
    if depth == _MAX_BASES:
        raise InputError(f"base: more than {_MAX_BASES} configs build on one another, or in a ring")
    return _update(_with_bases(str(base), depth + 1), given)


def _update(values: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in changes.items():
        _assign(values, str(key), copy.deepcopy(value))
    return values


def identity(*parts: Any) -> str:
    """Return a digest of JSON values that together define a piece of work."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    """Turn `KEY=VALUE` words into overrides. Each value is read as YAML."""
    overrides = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not (key and equals and text):
            raise InputError(f"expected KEY=VALUE and got {word!r}")
        # A path whose name is not UTF-8 has characters that YAML forbids.
        overrides[key] = text if shown(text) != text else _parse(text, key)
    return overrides


def _read(config: files.StrPath) -> dict[str, Any]:
    shipped = shipped_configs()
    path = shipped[config] if isinstance(config, str) and config in shipped else Path(config)
    if not path.is_file():
        raise unknown("config name or file", str(config), shipped)
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is not a config: it is larger than 1 MiB")
    content = path.read_bytes()
    values = _parse(content.decode(json.detect_encoding(content), "replace"), str(path), True)
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a config: it holds no `key: value` lines")
    return values


def _parse(text: str, where: str, lines: bool = False) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark and lines else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{where}{line}: not valid YAML: {problem}") from None


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key, in which a number picks an item of a list."""
    node: Any = values
    parts = key.split(".")
    for depth, part in enumerate(parts):
        place: str | int = part
        if isinstance(node, list) and part.isdecimal() and int(part) < len(node):
            place = int(part)
        elif not isinstance(node, dict):
            parent = ".".join(parts[:depth])
            raise InputError(f"cannot set {key}: {parent} is {node!r:.60}; set {parent} as a whole")
        if depth == len(parts) - 1:
            node[place] = value
            return
        if isinstance(node, dict) and node.get(part) is None:
            node[part] = {}
        if part == "data" and isinstance(node[part], str):  # the short form of a source
            replaced = parts[depth + 1] in ("scenario", "file")
            node[part] = {} if replaced else Source.model_validate(node[part]).model_dump()
        node = node[place]
