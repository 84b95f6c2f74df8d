"""The text of a labels file, and the names of encodings."""

import codecs
from contextlib import suppress

from fogsieve.errors import InvalidError

NAME_THE_ENCODING = (
    "name its encoding with --encoding, or ?encoding= over REST, such as cp932 (Japanese), "
    "gbk (Chinese), cp1252 (Western text), cp850 (Western zip files), or cp1251 or cp866 "
    "(Russian text or zip files)"
)

# Windows writes the names in a zip in its DOS code page, and Excel's text in another.
_BESIDE_DOS = {"cp437": "cp1252", "cp850": "cp1252", "cp852": "cp1250", "cp866": "cp1251"}


class EncodingError(InvalidError):
    """A file's bytes are not text in any encoding that may be assumed."""


def decode(data: bytes, encoding: str | None) -> str:
    """UTF-8, or UTF-16 by its mark. Any other bytes are in `encoding`."""
    is_marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for name in filter(None, ("utf-16" if is_marked else "utf-8", encoding)):
        with suppress(UnicodeError):
            if "\0" not in (text := data.decode(name)):  # as in UTF-16 without its mark
                return text.lstrip("\ufeff")
    raise EncodingError(
        f"it is not {encoding or 'UTF-8'}; save it as UTF-8, or {NAME_THE_ENCODING}"
    )


def beside_names_in(encoding: str | None) -> str | None:
    """The encoding of an archive's text, given that of its names."""
    return _BESIDE_DOS.get(codecs.lookup(encoding).name, encoding) if encoding else None


def is_undecoded(name: str) -> bool:
    return any("\ud800" <= character <= "\udfff" for character in name)


def require_known(encoding: str | None) -> None:
    try:
        b"a\0\0\0".decode(encoding or "utf-8", "surrogateescape")
    except (LookupError, ValueError):
        raise InvalidError(f"there is no encoding {encoding!r}; {NAME_THE_ENCODING}") from None
