"""What the `wheeltap` and `wheeltap-edge` commands share."""

import sys

import typer

from wheeltap_proto.errors import WheeltapError


def new_app(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def printable(text: str) -> str:
    """Users' text, made unable to start a new line or steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def run_app(app: typer.Typer) -> None:
    """Run a command, and end with one clear line if the user has something to mend."""
    try:
        app()
    except WheeltapError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
