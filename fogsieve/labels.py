"""What a label may hold, and when two labels name the same class."""

import re
import unicodedata
from functools import lru_cache

from fogsieve import limits
from fogsieve.errors import InvalidError

# Unicode's "default ignorable" characters, and a few others that are drawn as nothing.
_INVISIBLE = (
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffc\U0001bca0-\U0001bca3"
    "\U0001d159\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# The Arabic, Syriac and Indic scripts and their neighbours, whose letters a joiner reshapes.
_JOINING = (
    "[\u0620-\u0dff\u0f00-\u109f\u1780-\u17b3\u17b6-\u17ff\u1820-\u18af\ufb50-\ufdff\ufe70-\ufefc]"
)
_VIRAMA = "[\u094d\u09cd\u0a4d\u0acd\u0b4d\u0bcd\u0c4d\u0ccd\u0d4d\u0dca]"
_EMOJI = "[©®‼⁉™ℹ〰〽㊗㊙\u2190-\u27ff\u2900-\u2bff\U0001f000-\U0001faff]"
_HAN = "[\u3400-\u9fff\U00020000-\U0003ffff]"
# The places where an invisible character changes how its neighbours are drawn.
_NEEDED = (
    f"{_VIRAMA}[\u200c\u200d]",
    f"{_JOINING}[\u200c\u200d](?={_INVISIBLE}*{_JOINING})",  # as in Persian plurals
    "\U0001f3f4[\U000e0030-\U000e007a]{3,7}\U000e007f",  # the flag of a region
    f"{_EMOJI}[\ufe0e\ufe0f]?(?:\u200d(?={_EMOJI}))?",  # an emoji's style, and emoji joined in one
    "[0-9#*]\ufe0f\u20e3",  # a key cap
    f"{_HAN}[\ufe00-\ufe02\U000e0100-\U000e01ef]",  # a variant of a character, as in names
    "[\u1820-\u18af][\u180b-\u180f]",  # Mongolian letter forms
)
_NEEDED_OR_INVISIBLE = re.compile(f"({'|'.join(_NEEDED)})|{_INVISIBLE}")
# These show a label backwards, so without them it would not be what its writer saw.
_OVERRIDES = "\u202d\u202e"
_URL_WITH_LOGIN = re.compile(r"://[^/ ]*:.*@")


def clean(label: str) -> str:
    """A new label as it is shown: composed accents, single spaces, nothing hidden in it."""
    too_long = InvalidError(f"a label may have at most {limits.LABEL_CHARACTERS} characters")
    if len(label) > limits.TYPED_LABEL_CHARACTERS:
        raise too_long
    name = _tidy(_NEEDED_OR_INVISIBLE.sub(r"\1", label))
    if not name:
        raise InvalidError("the label is empty" + (" or invisible" if label.strip() else ""))
    if len(name) > limits.LABEL_CHARACTERS:
        raise too_long
    if _URL_WITH_LOGIN.search(name):  # a camera's, typed in the wrong place
        raise InvalidError("a URL with a password cannot be a label or a name")
    if any(character in label for character in _OVERRIDES):
        raise InvalidError(f"the label {_tidy(label)!a:.200} overrides the direction of its text")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InvalidError(f"the label {name!a} holds control characters or is not UTF-8")
    return name


@lru_cache(maxsize=2 * limits.CLASSES)
def key(name: str) -> str:
    """What every spelling of one class has in common. `clean` a new label first.

    Stores hold keys, so a name's key never changes, even if `clean` would now refuse the name.
    """
    return unicodedata.normalize("NFC", _tidy(name).casefold())


def _tidy(text: str) -> str:
    text = text[: limits.TYPED_LABEL_CHARACTERS]  # a long run of accents takes hours to compose
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())
