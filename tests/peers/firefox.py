"""conda-forge's Firefox, driven through geckodriver."""

import os
from contextlib import contextmanager
from unittest.mock import patch

from selenium import webdriver

from tests.peers.network import find_program, is_private

_FOLDER = "/opt/firefox/bin"
_NO_BACKGROUND_TRAFFIC = {
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


@contextmanager
def firefox():
    """Use it inside `private_network()`, where whatever it still sends by itself reaches nothing."""
    assert is_private()
    options = webdriver.FirefoxOptions()
    options.binary_location = find_program("firefox", f"{_FOLDER}/FirefoxApp")
    options.add_argument("-headless")
    for name, value in _NO_BACKGROUND_TRAFFIC.items():
        options.set_preference(name, value)
    # With the driver's path given, Selenium downloads nothing.
    service = webdriver.FirefoxService(find_program("geckodriver", _FOLDER))
    with patch.dict(os.environ, no_proxy="*"), webdriver.Firefox(options, service) as browser:
        browser.set_window_size(1366, 850)
        yield browser
