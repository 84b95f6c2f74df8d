"""`fogsieve compare`: what each choice would cost and score on the user's own images."""

from pathlib import Path
from typing import Annotated

import typer

from fogsieve_cli.commands.node.learn import Columns, Encoding
from fogsieve_cli.options import Json

TRY_HELP = (
    "A profile and its options, such as lean,keep=0.3 or lean,backbone=default@3x3,head=mdws."
    " Repeat it for more. By default: the papers' samplers, lean at four settings, and baselines."
)


def compare(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Class folders, of which a fifth is kept for testing, or train/ beside test/.",
        ),
    ],
    tries: Annotated[
        list[str] | None, typer.Option("--try", envvar="FOGSIEVE_TRY", help=TRY_HELP)
    ] = None,
    backbone: Annotated[
        str, typer.Option(envvar="FOGSIEVE_BACKBONE", help="For choices that name none.")
    ] = "default",
    rounds: Annotated[
        int,
        typer.Option(envvar="FOGSIEVE_ROUNDS", min=1, help="Rounds to share the classes among."),
    ] = 5,
    shots: Annotated[
        int | None,
        typer.Option(envvar="FOGSIEVE_SHOTS", min=1, help="Teach at most this many a class."),
    ] = None,
    seed: Annotated[int, typer.Option(envvar="FOGSIEVE_SEED", min=0)] = 0,
    out: Annotated[
        Path,
        typer.Option(
            envvar="FOGSIEVE_OUT", file_okay=False, help="Where compare.json and compare.png go."
        ),
    ] = Path("fogsieve-compare"),
    encoding: Encoding = None,
    columns: Columns = None,
    json: Json = False,
) -> None:
    """Compare selectors, codecs and heads on your images."""
    from fogsieve_cli.compare import study

    choices = [study.parse(text, backbone) for text in tries or study.USUAL]
    out.mkdir(parents=True, exist_ok=True)
    results = study.run(folder, choices, rounds, shots, seed, not tries, encoding, columns)
    study.report(results, out, json)
