"""Strict settings, and pydantic's errors as one line."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_serializer, model_validator

from fedcsi.errors import InputError, unknown
from fedcsi.text import shown


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys and non-finite numbers."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_section(cls, values: Any) -> Any:
        """YAML reads a section with no keys as null."""
        return {} if values is None else values

    @model_serializer(mode="wrap", when_used="json")
    def _as_utf8(self, plain: Callable[[Any], Any]) -> Any:
        return shown(plain(self))


ModelT = TypeVar("ModelT", bound=BaseModel)


def validate(schema: type[ModelT], values: Any) -> ModelT:
    """Return `values` as a `schema`, or raise `InputError` naming the first wrong key."""
    try:
        return schema.model_validate(values)
    except ValidationError as failure:
        errors = failure.errors()
        error = next((e for e in errors if e["type"] == "extra_forbidden"), errors[0])
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        raise _unknown_key(schema, error["loc"])
    problem = error["msg"].removeprefix("Value error, ")
    if error["type"] != "missing" and not isinstance(error["input"], dict):
        problem += f" (got {error['input']!r:.60})"
    if error["type"] in ("int_parsing", "float_parsing") and "," in error["input"]:
        problem += "; write one number, with a decimal point, or give several to `fedcsi sweep`"
    raise InputError(f"{key}: {problem}" if key else problem)


def parse_versioned(schema: type[ModelT], content: bytes, path: Path, newest: int) -> ModelT:
    """Parse JSON that fedcsi wrote into `path`, whose `format_version` is at most `newest`."""
    try:
        values = json.loads(content)
        version = int(values["format_version"])
        if version <= newest:
            return validate(schema, values)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or was not written by fedcsi: {error}") from None
    raise InputError(f"{path} has format version {version}; upgrade fedcsi, which reads {newest}")


def _unknown_key(schema: type[BaseModel], location: tuple[int | str, ...]) -> InputError:
    """Suggest the key with the same name in another section, or else the nearest spelling."""
    *parents, name = map(str, location)
    for part in parents:
        if part in schema.model_fields:
            schema = next(_models(schema.model_fields[part].annotation), schema)
    prefix = "".join(f"{part}." for part in parents)
    known = [prefix + field for field in schema.model_fields]
    for field, info in schema.model_fields.items():
        section = info.annotation
        if any(model is section and name in model.model_fields for model in _models(section)):
            meant = f"{prefix}{field}.{name}"
            return InputError(f"unknown key {prefix + name!r}; did you mean {meant!r}?")
    return unknown("key", prefix + name, known)


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
