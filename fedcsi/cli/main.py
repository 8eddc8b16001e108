"""The entry point: it turns every expected failure into one line and an exit status."""

import signal
import sys

import typer.core
from click.exceptions import NoArgsIsHelpError, NoSuchOption, UsageError

from fedcsi.cli.commands import app
from fedcsi.cli.sweep import sweep
from fedcsi.errors import InputError, RunError

FAILURE, MISTAKE, INTERRUPTED = 1, 2, 130

_BAD_PATH = (
    FileExistsError,
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)

app.command()(sweep)
# With rich installed, typer puts backslashes into plain help, as in "\[required]".
typer.core.HAS_RICH = False


def main(arguments: list[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    # Batch systems stop a job with SIGTERM, which must clean up as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = app(arguments, prog_name="fedcsi", standalone_mode=False) or 0
        if status == INTERRUPTED:
            return _fail(
                "interrupted; the same command resumes a run, a sweep or a training", status
            )
        return status
    except NoArgsIsHelpError as error:
        error.show()
        return MISTAKE
    except NoSuchOption as error:
        return _fail(_wrong_option(error), MISTAKE)
    except UsageError as error:
        return _fail(error.format_message(), MISTAKE)
    except InputError as error:
        return _fail(str(error), MISTAKE)
    except RunError as error:
        return _fail(str(error), FAILURE)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _fail(message, MISTAKE if isinstance(error, _BAD_PATH) else FAILURE)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _wrong_option(error: NoSuchOption) -> str:
    name, command = error.option_name, error.ctx.command if error.ctx else None
    if name in ("--axes", "--key"):
        return f"No such option: {name}; convert the file first, with `fedcsi data import`"
    takes_keys = command and any("KEY=VALUE" in (p.metavar or "") for p in command.params)
    hint = f"; a setting is written without dashes, as {name.lstrip('-')}=VALUE"
    return error.format_message().rstrip(".") + hint * bool(takes_keys)


def _fail(message: str, status: int) -> int:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    return status
