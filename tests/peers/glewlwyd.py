"""A real OpenID Connect provider, Glewlwyd, on loopback and with HTTPS."""

import json
import shutil
import sqlite3
import ssl
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from joserfc.jwk import RSAKey

from tests.console import PASSWORD
from tests.peers.network import Server, find_program, free_port

CLIENT_SECRET = "the-secret-of-the-client"
_TABLES = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
_PAGES = Path("/usr/share/glewlwyd/webapp")
_CONFIGURATION = """
port={port}
bind_address="127.0.0.1"
external_url="{url}"
login_url="login.html"
api_prefix="api"
static_files_path="{folder}/pages/"
static_files_mime_types=({{extension=".html" mime_type="text/html"}},
                         {{extension=".json" mime_type="application/json"}},
                         {{extension=".css" mime_type="text/css"}})
log_mode="console"
log_level="INFO"
cookie_secure=1
admin_scope="g_admin"
profile_scope="g_profile"
user_module_path="/usr/lib/glewlwyd/user"
user_middleware_module_path="{folder}/none"
client_module_path="/usr/lib/glewlwyd/client"
user_auth_scheme_module_path="{folder}/none"
plugin_module_path="/usr/lib/glewlwyd/plugin"
use_secure_connection=true
secure_connection_key_file="{key}"
secure_connection_pem_file="{certificate}"
hash_algorithm="SHA512"
database={{type="sqlite3" path="{folder}/db"}};
"""
_CLAIMS = ("groups", "preferred_username")


class Glewlwyd(Server):
    """Knows one client, the console at `console_url`. `tls` is as `Authority.issue` gives it."""

    def __init__(self, folder, tls, console_url):
        program, port = find_program("glewlwyd", "/usr/bin"), free_port()
        (folder / "none").mkdir(parents=True)
        # It serves no file by way of a link, and Debian's pages are full of them.
        shutil.copytree(_PAGES, folder / "pages", ignore=shutil.ignore_patterns("config.json"))
        shutil.copy("/etc/glewlwyd/config-2.7.json/config.json", folder / "pages")
        self.url, self._trust = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=tls["ca"])
        (folder / "conf").write_text(_CONFIGURATION.format(folder=folder, port=port, url=self.url, **tls))
        with closing(sqlite3.connect(folder / "db")) as database, database:
            database.executescript(f"PRAGMA synchronous = OFF; {_TABLES.read_text()}")
            properties = {
                name: {"multiple": name == "groups", "read": True, "write": True} for name in _CLAIMS
            }
            users = {"use-glewlwyd-connection": True, "pbkdf2-iterations": 1, "data-format": properties}
            database.execute("UPDATE g_user_module_instance SET gumi_parameters = ?", [json.dumps(users)])
        self.settings = {
            "issuer": f"{self.url}/api/oidc",
            "client_id": "spinecad",
            "client_secret": CLIENT_SECRET,
            "console_url": console_url,
            "ca": tls["ca"],
        }
        """For a node's `[openid]` table."""
        super().__init__([program, "-c", folder / "conf"], port, folder / "log")

    def __enter__(self):
        self.start()
        key = RSAKey.generate_key()
        provider = {
            "iss": self.settings["issuer"],
            "jwt-type": "rsa",
            "jwt-key-size": "256",
            "key": key.as_pem(private=True).decode(),
            "cert": key.as_pem(private=False).decode(),
            "jwks-show": True,
            "access-token-duration": 3600,
            "auth-type-code-enabled": True,
            "auth-type-refresh-enabled": True,
            "pkce-allowed": True,
            "pkce-required": True,
            "allowed-scope": ["openid", "profile"],
            "name-claim": "mandatory",
            "claims": [
                {"name": name, "user-property": name, "type": "string", "mandatory": True} for name in _CLAIMS
            ],
        }
        client = {
            "client_id": "spinecad",
            "name": "spinecad",
            "confidential": True,
            "client_secret": CLIENT_SECRET,
            "token_endpoint_auth_method": ["client_secret_basic"],
            "authorization_type": ["code"],
            "redirect_uri": [f"{self.settings['console_url']}/login/openid/callback"],
        }
        with self._session("admin", "password") as api:  # As every new database of Glewlwyd has it.
            api.post("/scope/", json={"name": "profile", "password_required": True}).raise_for_status()
            plugin = {"module": "oidc", "name": "oidc", "parameters": provider}
            api.post("/mod/plugin/", json=plugin).raise_for_status()
            api.post("/client/", json=client).raise_for_status()
        return self

    def set_user(self, name, groups, full_name="Some Name", *, enabled=True):
        """Add or change a user, who has the tests' password and has agreed to the client's scopes."""
        user = {"username": name, "preferred_username": name, "name": full_name, "groups": groups}
        user |= {"password": PASSWORD, "enabled": enabled, "scope": ["openid", "profile"]}
        with self._session("admin", "password") as api:
            if api.get(f"/user/{name}").is_success:
                api.put(f"/user/{name}", json=user).raise_for_status()
                return
            api.post("/user/", json=user).raise_for_status()
        with self._session(name, PASSWORD) as api:
            api.put("/auth/grant/spinecad", json={"scope": "openid profile"}).raise_for_status()

    def code(self, name, url):
        """The code that a browser would bring back from this authorization URL."""
        with self._session(name, PASSWORD) as api:
            return httpx.URL(api.get(f"{url}&g_continue").headers["location"]).params["code"]

    @contextmanager
    def _session(self, name, password):
        with httpx.Client(
            base_url=f"{self.url}/api", verify=self._trust, trust_env=False, timeout=120
        ) as api:
            api.post("/auth/", json={"username": name, "password": password}).raise_for_status()
            yield api
