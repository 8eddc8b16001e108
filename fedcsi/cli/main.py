"""The entry point: it turns every expected failure into one line and an exit status."""

import sys

from click.exceptions import NoArgsIsHelpError, UsageError

from fedcsi.cli.commands import app
from fedcsi.errors import InputError, RunError

MISTAKE, FAILURE = 2, 1

_BAD_PATH = (
    FileExistsError,
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def main(arguments: list[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    try:
        return app(arguments, prog_name="fedcsi", standalone_mode=False) or 0
    except NoArgsIsHelpError as error:
        error.show()
        return MISTAKE
    except UsageError as error:
        return _fail(error.format_message(), MISTAKE)
    except InputError as error:
        return _fail(str(error), MISTAKE)
    except RunError as error:
        return _fail(str(error), FAILURE)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _fail(message, MISTAKE if isinstance(error, _BAD_PATH) else FAILURE)


def _fail(message: str, status: int) -> int:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    return status
