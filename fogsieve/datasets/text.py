"""The text of a labels file, and the names of encodings."""

import codecs
import re

from fogsieve.errors import InvalidError

NAME_THE_ENCODING = (
    "name its encoding with --encoding, or ?encoding= over REST, such as cp932 (Japanese), "
    "gbk (Chinese), cp866 or cp1251 (Russian), or cp850 or cp1252 (Western)"
)

_WESTERN = "cp1252"  # what Excel's plain "CSV" is in western Europe and the Americas
# Other code pages, read as that one, give what few Western words have: three accented letters in a
# row or two that stand alone, or rare signs and letters beside others.
_NOT_WESTERN = re.compile(
    r"[^\0-\x7f]{3}|(?<![a-zA-Z])[^\0-\x7f]{2}(?![a-zA-Z])"
    r"|[‚ƒ†‡ˆ‰‹›˜¤¦¨¬¯¸¼¾ŸŠšŽž]|[³¹¿”„][a-z]|[a-z][Œ§]"
)
# Windows writes the names in a zip in its DOS code page, and Excel's text in another.
_BESIDE_DOS = {"cp437": None, "cp850": None, "cp852": "cp1250", "cp866": "cp1251"}


def beside_names_in(encoding: str | None) -> str | None:
    """The encoding of an archive's text, given that of its names. None is the Western one."""
    return _BESIDE_DOS.get(codecs.lookup(encoding).name, encoding) if encoding else None


def is_undecoded(name: str) -> bool:
    return any("\ud800" <= character <= "\udfff" for character in name)


def require_known(encoding: str | None) -> None:
    try:
        b"a\0\0\0".decode(encoding or "utf-8", "surrogateescape")
    except (LookupError, ValueError):
        raise InvalidError(f"there is no encoding {encoding!r}; {NAME_THE_ENCODING}") from None


class Text:
    """Unicode where the bytes are that, and else `encoding`, which is Western by default."""

    def __init__(self, data: bytes, encoding: str | None) -> None:
        from bs4 import UnicodeDammit  # slow to import

        legacy = (encoding or _WESTERN).lower()
        decoded = UnicodeDammit(data, user_encodings=["utf-8", legacy])
        self.text = decoded.unicode_markup or ""
        used = decoded.original_encoding or "utf-8"
        self._is_guess = not used.startswith("utf") and not (encoding and used == legacy)
        self._is_western = used == _WESTERN

    def require_legible(self, label: str) -> None:
        """No label is taught in an encoding that was probably guessed wrong."""
        garbled = _NOT_WESTERN.search(label) if self._is_western else not label.isascii()
        if self._is_guess and garbled:
            raise InvalidError(
                f"it is not UTF-8, and {label[:40]!r} may be garbled; save it as UTF-8, "
                f"or {NAME_THE_ENCODING}"
            )
