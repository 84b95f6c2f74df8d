"""A profile: a named set of choices of selector, codec and trainer."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from fogsieve.errors import InvalidError

# The heads that pool a spatial map themselves: MDWS, and the three that it is compared with.
POOLING = {"mdws": "max", "dropout": "max", "stochastic": "stochastic", "max": "max"}
CHOICES = {
    "selector": ("sea", "ns", "rs", "es", "lcs", "wrst", "mt", "kwt"),
    "coreset": ("principal", "herding", "random"),
    "codec": ("float32", "compact"),
    "trainer": ("paper", "lean"),
    "head": ("linear", "mlp", *POOLING),
    "updates": ("float32", "quantised", "juicer", "fitcnn"),
}


@dataclass(frozen=True)
class Profile:
    """Plain values only: the server stores a profile whole, and sends it to its nodes."""

    name: str
    selector: str
    keep: float  # vectors sent, as a share of images: 1 is all that the selector leaves, 0 the mean
    coreset: str
    power: float  # features become sign(x)|x|^power at unit length; 0 leaves them raw
    codec: str
    pool: int  # the most vectors of one class that training sees, and so SMOTE's largest target
    trainer: str
    head: str
    survival: float  # MDWS's p: the chance that a unit of the map survives dropout
    updates: str

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            if (value := getattr(self, option)) not in choices:
                raise InvalidError(f"there is no {option} {value!r}; use {', '.join(choices)}")
        if not 0 <= self.keep <= 1:
            raise InvalidError("keep must be from 0 (as little as possible) to 1 (everything)")
        if not 0 < self.survival <= 1:
            raise InvalidError("survival must be above 0 and at most 1")
        if self.pool < 2:
            raise InvalidError("pool must be at least 2")
        if not 0 <= self.power <= 1:
            raise InvalidError("power must be from 0 to 1")
        if self.codec == "compact" and not self.power:
            raise InvalidError("the compact codec needs unit vectors, so a power above 0")

    @property
    def pins(self) -> bool:
        """Whether taught mistakes are learned by heart. Only the compact codec carries pins."""
        return self.codec == "compact"


_OPTIONS = {field.name for field in fields(Profile)}

PROFILES = {
    "paper": Profile(
        name="paper",
        selector="sea",
        keep=1.0,
        coreset="herding",
        power=0.0,
        codec="float32",
        pool=5000,
        trainer="paper",
        head="linear",
        survival=0.5,
        updates="float32",
    ),
    "lean": Profile(
        name="lean",
        selector="sea",
        keep=0.14,
        coreset="principal",
        power=0.9,
        codec="compact",
        pool=96,
        trainer="lean",
        head="linear",
        survival=0.5,
        updates="quantised",
    ),
}


def profile(name: str = "lean", **overrides: Any) -> Profile:
    """The named profile, with those overrides that are not None."""
    if name not in PROFILES:
        raise InvalidError(f"there is no profile {name!r}; use {' or '.join(PROFILES)}")
    return overridden(PROFILES[name], **overrides)


def overridden(base: Profile, **overrides: Any) -> Profile:
    """`base` with those overrides that are not None, and with what they imply."""
    if unknown := overrides.keys() - _OPTIONS:
        raise InvalidError(f"a profile has no option {', '.join(sorted(unknown))}")
    chosen = {option: value for option, value in overrides.items() if value is not None}
    if "head" in chosen:
        needs_real_maps = chosen["head"] in POOLING
        usual = PROFILES[base.name].coreset
        chosen.setdefault("coreset", "herding" if needs_real_maps else usual)
    return replace(base, **chosen)


def from_json(stored: Mapping[str, Any]) -> Profile:
    """A profile as any release wrote it. Options that this release lacks are left out.

    So a new option needs a default, which is how profiles that lack it behave. If nodes must obey
    it, raise the link's OLDEST_PROTOCOL too.
    """
    return Profile(**{option: value for option, value in stored.items() if option in _OPTIONS})
