"""URLs as people paste them, with a password that may hold any character."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from fogsieve.errors import InvalidError

_HOST = r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(?P<port>\d{1,5}))?(?P<path>[/?].*)?"
_AMBIGUOUS = (
    "that URL can be read in two ways: write each @ but the one before the host as %40,"
    " and a password's / and ? as %2F and %3F"
)
# A login up to the last @ before the path, no login, a login that holds a /.
_FORMS = [
    re.compile(rf"(?P<scheme>[a-zA-Z]+)://{login}{_HOST}")
    for login in (r"(?P<login>[^/?]*)@", "(?P<login>)", r"(?P<login>[^/?@]*:.*)@")
]
# In a message, a URL may have lost a / by being taken for a file's path.
_IN_TEXT = re.compile(r"\b(?P<scheme>[a-zA-Z]{2,12}):[/\\]{1,2}(?P<rest>\S*)")
_SECRET_FIELD = r"(?:pass|pwd|token|key|secret|auth)\w{0,12}="
_SECRET = re.compile(
    r"^[^/]*@|^[^:]*:.*@"  # a login
    r"|^[^/:\[]*:(?!\d{1,5}\b|\W*$)"  # the start of one, up to a space or a cut
    rf"|{_SECRET_FIELD}",
    re.I,
)
_PLACEHOLDER = re.compile(r"\[?USER:PASSWORD@\]?HOST")  # as advice spells a login
_END_OF_LOGIN = re.compile(r".{0,200}@\S*")  # of one that holds spaces


def without_secrets(message: str) -> str:
    """The message with each URL that may hold a password cut down to its scheme."""
    shown, place = [], 0
    while url := _IN_TEXT.search(message, place):
        rest, end = url["rest"], url.end()
        if _SECRET.search(rest) and not _PLACEHOLDER.match(rest):
            if more := _END_OF_LOGIN.match(message, end):
                rest, end = more[0], more.end()
            closing = rest[len(rest.rstrip("'\"`).,;:")) :]
            shown.append(f"{message[place : url.start()]}{url['scheme']}://...{closing}")
        else:
            shown.append(message[place:end])
        place = end
    return "".join(shown) + message[place:]


@dataclass(frozen=True, repr=False)
class SecretUrl:
    scheme: str
    host: str
    port: int | None
    path: str  # with the query; either may hold a secret too
    user: str  # as typed, like the password
    password: str

    @classmethod
    def parse(cls, url: str, schemes: tuple[str, ...], usage: str) -> "SecretUrl":
        """`usage` is the refusal's text, which never repeats the URL."""
        readings = [match for form in _FORMS if (match := form.fullmatch(url.strip()))]
        # Beside an address or a name with a dot, any other "host" is a piece of the password.
        readings = [each for each in readings if {".", ":"} & set(each["host"])] or readings
        if len({each["host"] for each in readings}) > 1:
            raise InvalidError(_AMBIGUOUS)
        match = readings[0] if readings else None
        if not match or not match[0].isprintable() or match["scheme"].lower() not in schemes:
            raise InvalidError(usage)
        port = int(match["port"]) if match["port"] else None
        try:
            match["host"].encode("idna")
        except UnicodeError:
            raise InvalidError(usage) from None
        if port is not None and not 0 < port < 2**16:
            raise InvalidError(usage)
        user, _, password = match["login"].partition(":")
        return cls(
            match["scheme"].lower(), match["host"], port, match["path"] or "", user, password
        )

    def __str__(self) -> str:
        """All that is safe to show. Before an @, a port may really be a password's start."""
        port = f":{self.port}" if self.port and "@" not in self.path else ""
        return f"{self.scheme}://{self.host}{port}"

    def with_login(self, login: str = "") -> str:
        port = f":{self.port}" if self.port else ""
        return f"{self.scheme}://{login}{self.host}{port}{self.path}"

    @property
    def hostname(self) -> str:
        return self.host.strip("[]")

    @property
    def has_login_in_path(self) -> bool:
        """Or in the query, as in ?user=admin&password=..."""
        return bool(re.search(_SECRET_FIELD, self.path, re.I))

    @property
    def login_text(self) -> str:
        """Tells one login from another, wherever it is written. Empty if there is none."""
        in_path = re.findall(rf"{_SECRET_FIELD}[^&;/_]*", self.path, re.I)
        return " ".join(filter(None, [self.user, self.password, *in_path]))

    def logins(self) -> list[tuple[str, str]]:
        """The user and password with %XX decoded and, if that differs, as typed."""
        decoded = (unquote(self.user), unquote(self.password))
        return list(dict.fromkeys([decoded, (self.user, self.password)]))
