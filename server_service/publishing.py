"""Which trained heads are worth sending, and in what form."""

from fogsieve.head import Head
from fogsieve.profiles import Profile
from server_service.balancing import Balanced


def publishable(
    trained: Head, published: Head | None, data: Balanced, profile: Profile, force: bool
) -> Head | None:
    return trained
