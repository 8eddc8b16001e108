"""Where a model is, found without opening it."""

from pathlib import Path

from fedcsi import files
from fedcsi.errors import InputError, unknown

MANIFEST = "model.json"
SHIPPED = Path(__file__).parents[1] / "shipped"


def shipped_names() -> list[str]:
    """Return the names of the models that come with fedcsi."""
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))


def locate(model: files.StrPath) -> Path:
    """Return the folder of a shipped name or a path. `./atc` is a path, `atc` a name."""
    if isinstance(model, str) and model in shipped_names():
        return SHIPPED / model
    folder = Path(model)
    if (folder / MANIFEST).is_file():
        return folder
    if inner := sorted(folder.glob(f"models/*/{MANIFEST}")):
        raise InputError(f"{folder} holds several models; name one, such as {inner[0].parent}")
    if folder.is_file():
        raise InputError(f"{folder} is a file; the model, a name or a folder, goes before the data")
    if folder.exists():
        raise InputError(f"{folder} is not a finished model folder: it has no {MANIFEST}")
    raise unknown("model name or folder", str(model), shipped_names())
