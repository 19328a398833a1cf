"""The command line: parsing and printing. Heavy imports wait inside the commands, so that help is instant."""

import sys
from collections.abc import Sequence

from vicinal.cli.commands import app
from vicinal.errors import VicinalError


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 when done, 2 when the input is wrong."""
    try:
        app(arguments, prog_name="vicinal")
    except VicinalError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
