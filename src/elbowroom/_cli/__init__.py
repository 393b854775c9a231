"""The command line. NumPy and the measurements are imported inside the commands, so that help is quick."""

import io
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from elbowroom._cli import audit_commands, data_commands, model_commands, verify_command, worst_case
from elbowroom._cli.terminal import Forgiving, noting, say
from elbowroom._errors import InputError, on_command_line
from elbowroom._version import VERSION

BAD_INPUT, CRASHED, INTERRUPTED = 2, 3, 130  # 1 is for a failed gate, or a property not proved

app = App(
    name="elbowroom",
    help="Measure the room a dataset and a classifier have under lp perturbations.",
    version=VERSION,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: list[Callable[..., int | None]] = [
    audit_commands.audit,
    audit_commands.demo,
    audit_commands.report,
    data_commands.concentration,
    data_commands.ceiling,
    data_commands.floor,
    worst_case.accuracy,
    worst_case.compare,
    worst_case.distance,
    verify_command.verify,
    model_commands.noise,
    model_commands.quantization,
    model_commands.flatness,
]
for place, command in enumerate(_COMMANDS):
    app.command(command, sort_key=place)


def main() -> NoReturn:
    naming = on_command_line.set(True)
    # A stream that the shell has closed is None.
    out = Forgiving(sys.stdout or io.StringIO())
    err = Forgiving(sys.stderr or io.StringIO())
    try:
        with redirect_stdout(out), redirect_stderr(err):
            status = _status()
            out.flush()
            # A closed pipe is no error: its reader, such as `head`, has all that it wanted.
            if out.error is not None and not isinstance(out.error, BrokenPipeError):
                say(f"Error: cannot write to standard output: {out.error.strerror}.", "red")
                status = status or BAD_INPUT
    finally:
        on_command_line.reset(naming)
    sys.exit(status)


def _status() -> int:
    try:
        with noting():
            return app(sys.argv[1:], exit_on_error=False, print_error=False) or 0
    except (CycloptsError, InputError) as error:
        say(f"Error: {error}", "red")
        return BAD_INPUT
    except MemoryError as error:
        say(f"Error: out of memory. {error} Measure fewer rows, or lower --memory.", "red")
        return BAD_INPUT
    except KeyboardInterrupt:
        say("Interrupted. With --checkpoint FOLDER, the same command resumes from the rows that it finished.")
        return INTERRUPTED
    except SystemExit as stop:  # from a model's own code
        say(f"Error: the run was ended early, with {stop.code!r}.", "red")
        return CRASHED
    except Exception:
        say(f"{traceback.format_exc()}Error: elbowroom failed unexpectedly. Please report the above.", "red")
        return CRASHED
