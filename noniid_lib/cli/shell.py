"""How both commands meet the shell: messages, exit codes and signals."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from noniid_lib import progress
from noniid_lib.errors import RequestError, StaleRunError, printable, quote, suggestion


class Parser(argparse.ArgumentParser):
    """Refuses a mistake in one message, and names the nearest option to a mistyped one."""

    def error(self, message: str) -> NoReturn:
        raise RequestError(f"{printable(message)}. See `{self.prog} --help`.")

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: None = None):  # type: ignore[no-untyped-def, override]
        self.allow_abbrev = False
        found, unknown = super().parse_known_args(args, namespace)
        for word in unknown:
            if word.startswith("--"):
                option = word.partition("=")[0]
                known = [name for action in self._actions for name in action.option_strings]
                raise RequestError(f"`{self.prog}` has no option {quote(option)}. {suggestion(option, known)}")
        return found, unknown


def run_command(command: Callable[[], int | None]) -> int:
    """The exit code: 0, or 2 for a request that can't be served, or 1 for anything else."""
    # Imports make many objects and little garbage, so frequent collections only delay the start and the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has block characters
    signals: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        signals.append(number)
        raise KeyboardInterrupt

    # A termination, or Windows' Ctrl-Break, unwinds like Ctrl-C, which clears what the run had written.
    for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGBREAK", signal.SIGTERM)):
        signal.signal(number, interrupt)
    try:
        with progress.listening(progress.bars):
            code = command() or 0
        sys.stdout.flush()
    except RequestError as error:
        return _fail(str(error), 2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader, such as head, has left
        return 1
    except (OSError, StaleRunError) as error:
        return _fail(str(error), 1)
    except BaseException as error:
        if not signals and not isinstance(error, KeyboardInterrupt):  # a library may wrap it in an error of its own
            raise
        return _fail("interrupted.", 1)
    return code


def _fail(message: str, code: int) -> int:
    print("error:", "\n       ".join(map(printable, message.split("\n"))), file=sys.stderr)
    return code
