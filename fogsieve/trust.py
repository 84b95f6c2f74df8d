"""Which certificates a TLS client accepts."""

import os
import ssl

OP_LEGACY_SERVER_CONNECT = 0x4  # which `ssl` names only since Python 3.12


def trusting(authority: str | os.PathLike[str] | None = None) -> ssl.SSLContext:
    """Trusts that PEM file, or else the system's authorities and those in SSL_CERT_FILE.

    The chain, the dates and the host's name are checked. RFC 5280's formalities are not, although
    Python 3.13 demands them: an authority made by plain `openssl req -x509` does not meet them.
    """
    context = ssl.create_default_context(cafile=authority)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the default only since Python 3.13
    return context


def trusting_anyone() -> ssl.SSLContext:
    """Checks nothing, and speaks old firmware's TLS too: 1.0, RSA key exchange, short keys.

    Refusing those would protect nothing, since an impostor is not noticed here anyway.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.options |= OP_LEGACY_SERVER_CONNECT
    return context
