"""The command line: parsing and printing. Heavy imports wait inside the commands, so that help is instant."""

import sys
from collections.abc import Sequence

from vicinal.cli.commands import app
from vicinal.errors import TeamError, VicinalError


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 when done, 2 when the input is wrong, 1 when a rank is lost, 130 on Ctrl-C."""
    try:
        app(arguments, prog_name="vicinal")
    except VicinalError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, TeamError) else 2)
