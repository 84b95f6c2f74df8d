"""When two labels name the same class."""

import unicodedata

from fogsieve import limits
from fogsieve.errors import InvalidError


def clean(label: str) -> str:
    """The label as it is shown: composed accents, single spaces, no padding."""
    name = " ".join(unicodedata.normalize("NFC", label).replace("\ufeff", "").split())
    if not name:
        raise InvalidError("the label is empty")
    if len(name) > limits.LABEL_CHARACTERS:
        raise InvalidError(f"a label may have at most {limits.LABEL_CHARACTERS} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InvalidError(f"the label {name!a} holds control characters or is not UTF-8")
    return name


def key(label: str) -> str:
    """What every spelling of one class has in common."""
    return unicodedata.normalize("NFC", clean(label).casefold())
