"""TLS for both directions. Each side must show a certificate that `ca` vouches for."""

import ssl

from dicom_node.config.location import ConfigError
from dicom_node.config.settings import Tls


def tls_context(tls: Tls, *, server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        # Without a password OpenSSL would ask for one on the terminal.
        context.load_cert_chain(tls.certificate, tls.key, password="")
    except OSError as error:
        raise ConfigError(f"tls.key: must be the unencrypted PEM key of tls.certificate: {error}") from error
    try:
        context.load_verify_locations(tls.ca)
    except OSError as error:
        raise ConfigError(f"tls.ca: must hold PEM certificates: {error}") from error
    return context
