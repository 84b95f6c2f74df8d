"""The command that fills a class folder from the web."""

from pathlib import Path
from typing import Annotated

import typer

from fogsieve.errors import InvalidError, NotFoundError
from fogsieve_cli.options import Json
from fogsieve_cli.output import count, emit_json, rejections, say, warn

COMMONS_API = "https://commons.wikimedia.org/w/api.php"


def collect(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="A page's or image's URL, a file of URLs, or commons:KEYWORDS.",
        ),
    ],
    label: Annotated[str, typer.Option(envvar="FOGSIEVE_LABEL", metavar="NAME", help="The class.")],
    out: Annotated[
        Path, typer.Option(envvar="FOGSIEVE_OUT", metavar="DIR", help="Images go to DIR/NAME.")
    ],
    limit: Annotated[
        int,
        typer.Option(envvar="FOGSIEVE_LIMIT", min=1, max=5000, help="Downloads, over all runs."),
    ] = 200,
    minutes: Annotated[
        float, typer.Option(envvar="FOGSIEVE_MINUTES", min=0, help="Time for downloading.")
    ] = 30,
    delay: Annotated[
        float,
        typer.Option(envvar="FOGSIEVE_DELAY", min=0, help="Seconds between a site's requests."),
    ] = 1,
    megabytes: Annotated[
        float, typer.Option(envvar="FOGSIEVE_MEGABYTES", min=0, help="The largest download.")
    ] = 20,
    min_side: Annotated[
        int, typer.Option(envvar="FOGSIEVE_MIN_SIDE", help="Narrower images, in pixels, are icons.")
    ] = 64,
    contact: Annotated[
        str,
        typer.Option(
            envvar="FOGSIEVE_CONTACT", help="Your email or URL, which sites see; commons: needs it."
        ),
    ] = "",
    commons_api: Annotated[
        str, typer.Option(envvar="FOGSIEVE_COMMONS_API", metavar="URL", help="Another MediaWiki.")
    ] = COMMONS_API,
    cache: Annotated[
        Path | None, typer.Option(envvar="FOGSIEVE_CACHE", help="Where backbones are exported.")
    ] = None,
    json: Json = False,
) -> None:
    """Fill a class folder from the web, and set the junk aside."""
    from fogsieve_cli.collect.downloads import KEYWORDS, Finder
    from fogsieve_cli.collect.fetcher import Manners
    from fogsieve_cli.collect.folder import Folder
    from fogsieve_cli.collect.run import clean, download

    searches = any(source.startswith(KEYWORDS) for source in sources)
    if searches and not contact.strip():
        raise InvalidError(
            f"Wikimedia requires a contact with each request, so {KEYWORDS} needs "
            "--contact with your email address or a page about you"
        )
    finder = Finder(sources, commons_api)
    manners = Manners(delay, int(megabytes * 1e6), 60 * minutes, contact)
    with Folder(out, label) as folder:
        before = len(folder)
        stopped = download(finder, folder, manners, limit)
        clean(folder, min_side, cache)
        new, kept, aside = len(folder) - before, len(folder.kept()), folder.set_aside_counts()
    if json:
        emit_json({"downloaded": new, "kept": kept, "set_aside": aside, "skipped": finder.failed()})
    else:
        say(f"Downloaded {count(new, 'file')}.")
        rejections(finder.failed(), "skipped")
        say(f"{folder.path} holds {count(kept, 'image')}; {folder.ledger.name} has their sources.")
        if aside:
            reasons = ", ".join(f"{number:,} {reason}" for reason, number in aside.items())
            say(f"Set aside in {folder.aside}: {reasons}. Move back any that belong.")
    if stopped:
        warn(stopped)
    if not kept:
        raise NotFoundError("no usable image was collected")
