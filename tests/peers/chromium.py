"""A real Chromium, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.peers.network import find_program

_ONLY_LOOPBACK = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium(*flags):
    """A browser that can reach only loopback."""
    program = find_program("chromium-headless-shell", "/usr/bin")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*flags, *_ONLY_LOOPBACK])
