"""TLS for the web port."""

import ssl

from dicom_node.config.location import ConfigError
from dicom_node.config.settings import Web


def web_tls_context(web: Web) -> ssl.SSLContext | None:
    if web.certificate is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # Without a password OpenSSL would ask for one on the terminal.
        context.load_cert_chain(web.certificate, web.key, password="")
    except OSError as error:
        raise ConfigError(f"web.key: must be the unencrypted PEM key of web.certificate: {error}") from error
    return context
