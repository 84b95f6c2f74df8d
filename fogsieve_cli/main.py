"""The `fogsieve` command: its table of commands, and the one place where failures end."""

import io
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fogsieve.errors import FogsieveError
from fogsieve.secret_urls import without_secrets
from fogsieve_cli import full_install
from fogsieve_cli.commands import collect, compare, demo, serve
from fogsieve_cli.commands.fleet import backbone, export_backup, manage, quality, reports
from fogsieve_cli.commands.node import (
    cameras,
    counting,
    evaluate,
    events,
    inbox,
    learn,
    messages,
    outlets,
    predict,
)
from fogsieve_cli.output import warn

INTERRUPTED = 130
UNUSED = ("httpx._main", "trio")  # optional imports of httpx that would triple its loading time

COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    serve.up,
    serve.server,
    serve.fog,
    manage.invite,
    learn.learn,
    predict.predict,
    evaluate.evaluate,
    events.events,
    events.history,
    compare.compare,
    collect.collect,
    reports.status,
    quality.quality,
    reports.classes,
    reports.rounds,
    reports.nodes,
    reports.regions,
    reports.heads,
    manage.rename,
    manage.merge,
    manage.delete,
    manage.drop_round,
    manage.drop_node,
    manage.rollback,
    manage.release,
    manage.revoke,
    backbone.backbone,
    export_backup.export,
    export_backup.backup,
    export_backup.restore,
    serve.migrate,
    serve.prepare,
]


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Typer's own errors repeat what was typed, which may be a URL with a password."""
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            error.message = without_secrets(error.message)
            raise


app = typer.Typer(
    cls=_Commands,
    help="Teach a fleet of camera sites new image classes over thin links.",
    epilog="Where a service asks for a key, set FOGSIEVE_API_KEY.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Rich's help takes longer to load than all the rest
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in COMMANDS:
    app.command()(command)
app.add_typer(cameras.camera, name="camera")
app.add_typer(events.event, name="event")
app.add_typer(outlets.outlets, name="outlets")
app.add_typer(messages.messages, name="messages")
app.add_typer(counting.count, name="count")
app.add_typer(inbox.inbox, name="inbox")
app.add_typer(inbox.pictures, name="pictures")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version  # slow to import

        print(f"fogsieve {version('fogsieve')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version and exit.")
    ] = False,
) -> None:
    full_install.require_for(context.invoked_subcommand)


def main() -> None:
    for name in UNUSED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the terminal lacks
    try:
        app(prog_name="fogsieve")
    except (FogsieveError, OSError) as error:
        warn(str(error), "error")
        sys.exit(1)
    except SystemExit as ending:
        if ending.code != INTERRUPTED:
            raise
        print("Interrupted.", file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)  # without waiting for requests in flight
