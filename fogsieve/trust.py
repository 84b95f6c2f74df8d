"""Which certificates a TLS client accepts."""

import os
import ssl


def trusting(authority: str | os.PathLike[str] | None = None) -> ssl.SSLContext:
    """Trusts that PEM file, or else the system's authorities and those in SSL_CERT_FILE.

    The chain, the dates and the host's name are checked. RFC 5280's formalities are not, although
    Python 3.13 demands them: an authority made by plain `openssl req -x509` does not meet them.
    """
    context = ssl.create_default_context(cafile=authority)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the default only since Python 3.13
    return context
