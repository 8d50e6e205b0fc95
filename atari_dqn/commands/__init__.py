"""The `atari-dqn` command.

Each subcommand is a module with `add_arguments(parser)` and `run(arguments)`. They import what is slow inside `run`,
so that `--help` answers at once. Progress goes to stderr and results to stdout.
"""

import argparse
import os
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from atari_dqn.errors import Interrupted, UserError, suggest

COMMANDS = {
    "train": "train an agent, or continue its run",
    "evaluate": "score a run or a model, and record a video",
    "report": "set runs beside published results",
    "sweep": "train games x seeds x variants, here or on Slurm",
    "export": "write a model folder to share",
    "benchmark": "measure speed beside Stable-Baselines3",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: -"):
            typed = message.split()[2].partition("=")[0]
            message = f"unknown flag {typed}. {suggest(typed, self._option_string_actions)}"
        raise UserError(f"{message.rstrip('. ')}{'' if message.endswith('?') else '.'} See {self.prog} --help.")


def main(arguments: list[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if sys.stderr is None:  # closed by the caller; `print` would then write to stdout
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    try:
        if name in ("-h", "--help"):
            print("usage: atari-dqn COMMAND [--help]\n", *(f"  {n:<10} {t}" for n, t in COMMANDS.items()), sep="\n")
            return 0
        if name not in COMMANDS:
            raise UserError(f"unknown command {name!r}. {suggest(name, COMMANDS, 'See atari-dqn --help.')}")
        command = import_module(f"{__name__}.{name}")
        parser = Parser(f"atari-dqn {name}", description=command.__doc__, allow_abbrev=False)
        command.add_arguments(parser)
        status = command.run(parser.parse_args(rest)) or 0
        sys.stdout.flush()
        return status
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"error: {error}. Check the disk's free space and the path's permissions.", file=sys.stderr)
        return 2
