"""A real reverse proxy, nginx, on loopback and with the configuration that users are given."""

from pathlib import Path

from tests.peers.network import Server, find_program

_SAMPLE = Path(__file__).parents[2] / "deploy" / "nginx.conf"


class Nginx(Server):
    """Serves HTTPS on `port` for the plain server on `to_port`. `tls` is as `Authority.issue` gives it."""

    def __init__(self, folder, port, to_port, tls):
        folder.mkdir(parents=True)
        server = _SAMPLE.read_text()
        for sample, here in (
            ("listen 443", f"listen 127.0.0.1:{port}"),
            ("127.0.0.1:11180", f"127.0.0.1:{to_port}"),
            ("/etc/ssl/spinecad.pem", tls["certificate"]),
            ("/etc/ssl/private/spinecad.key", tls["key"]),
        ):
            assert sample in server
            server = server.replace(sample, str(here))
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        own_files = "".join(f"{kind}_temp_path {kind}; " for kind in kinds)
        http = f"http {{ access_log off; {own_files}\n{server}}}"
        (folder / "nginx.conf").write_text(f"daemon off; master_process off; pid pid; events {{}} {http}")
        command = [find_program("nginx", "/usr/sbin"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        super().__init__(command, port, folder / "log")
        self.url = f"https://127.0.0.1:{port}"
