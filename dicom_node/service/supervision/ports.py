"""Opening the node's two ports."""

import errno
import os
import socket
import time

import structlog
from pydantic import IPvAnyAddress

from dicom_node.config.location import ConfigError, NotNow
from dicom_node.config.settings import DEFAULT_WEB_PORT, Settings, WebSettings

log = structlog.get_logger()

IN_CONTAINER = "SPINECAD_IN_CONTAINER"
"""Set by deploy/Dockerfile. A guess would not do: in a developer's container, loopback is what is wanted."""
PATIENCE_S = 3.0
"""How long to wait for a port that is in use. The processes of a killed node hold theirs for a moment."""
# At boot, an address may be given to the machine only after the node has started.
_MAY_PASS = (errno.EADDRINUSE, errno.EADDRNOTAVAIL)


def check_reachable(settings: Settings) -> None:
    """Raise `ConfigError` in a container if the node would be healthy, and yet no sender could reach it."""
    if not os.environ.get(IN_CONTAINER):
        return
    if "host" not in settings.model_fields_set:
        raise ConfigError(
            "host: by default the node listens on 127.0.0.1, which `docker run -p` does not reach. "
            'Set host = "0.0.0.0", and add a [peers.NAME] table with the ae_title and host of each sender. '
            "With --network host, SPINECAD_HOST=127.0.0.1 takes images from this machine only"
        )
    if "host" not in settings.web.model_fields_set:
        log.warning(
            "`docker run -p` does not reach the console",
            remedy='set web.host = "0.0.0.0", with web.certificate and web.key',
        )


def listen(key: str, host: IPvAnyAddress, port: int) -> socket.socket:
    """Open a listening socket. Raises `NotNow` if a later start may succeed, and otherwise `ConfigError`."""
    family = socket.AF_INET6 if ":" in str(host) else socket.AF_INET
    give_up_at = time.monotonic() + PATIENCE_S
    while True:
        try:
            return socket.create_server(
                (str(host), port), family=family, backlog=512, dualstack_ipv6=str(host) == "::"
            )
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > give_up_at:
                why = f"{key}: cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}"
                raise (NotNow if error.errno in _MAY_PASS else ConfigError)(why) from error
        time.sleep(0.05)


def listen_for_web(web: WebSettings) -> socket.socket:
    """As `listen`. If no port is set and the default one stays in use, any free one is taken."""
    try:
        return listen("web.port", web.host, DEFAULT_WEB_PORT if web.port is None else web.port)
    except NotNow:
        if web.port is not None:
            raise
    listener = listen("web.port", web.host, 0)
    log.warning("the default web port is in use, so another is taken", port=DEFAULT_WEB_PORT)
    return listener
