"""The two stages of a collection: download, then clean."""

from contextlib import closing
from pathlib import Path

from fog_service.features.backbones import default_cache
from fog_service.features.extractor import Extractor
from fogsieve.feature_space import LAST_LAYER
from fogsieve_cli.collect import verdicts
from fogsieve_cli.collect.downloads import Finder
from fogsieve_cli.collect.fetcher import Manners, OutOfTimeError, Web
from fogsieve_cli.collect.folder import Folder
from fogsieve_cli.output import progress


def download(finder: Finder, folder: Folder, manners: Manners, limit: int) -> str | None:
    """Returns why it stopped early, if it did."""
    with Web(finder.named, manners) as web, progress("Downloading", limit) as advance:
        advance(len(folder))
        downloads = finder.downloads(web, done=folder)
        try:
            while len(folder) < limit:
                if not (found := next(downloads, None)):
                    return None
                origin, data = found
                folder.add(origin, data, verdicts.suffix(data))
                advance(1)
        except OutOfTimeError:
            return "the time ran out (--minutes); the same command carries on from here"
    return f"stopped at {limit:,} downloads; a higher --limit carries on from here"


def clean(folder: Folder, min_side: int, cache: Path | None) -> None:
    new, kept = folder.unsorted(), folder.kept()
    if not new:
        return
    with (
        closing(Extractor(LAST_LAYER, cache=cache or default_cache())) as extractor,
        progress("Cleaning", len(new) + len(kept)) as advance,
    ):
        unfit = verdicts.judge(new, kept, extractor, min_side, advance)
    for file in new:
        if file in unfit:
            folder.set_aside(file, *unfit[file])
        else:
            folder.keep(file)
