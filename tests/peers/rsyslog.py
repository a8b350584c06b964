"""A real syslog server, rsyslog, on loopback."""

import json

from tests.peers.network import Server, find_program, free_port

_CONFIGURATION = """
global(workDirectory="{folder}" defaultNetstreamDriverCAFile="{ca}"
       defaultNetstreamDriverCertFile="{certificate}" defaultNetstreamDriverKeyFile="{key}")
module(load="imudp")
module(load="imtcp")
input(type="imudp" address="127.0.0.1" port="{udp}")
input(type="imtcp" address="127.0.0.1" port="{tls}"
      streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="anon")
input(type="imtcp" address="127.0.0.1" port="{tcp}")
template(name="parsed" type="string"
         string="%syslogfacility% %syslogseverity-text% %timereported:::date-unixtimestamp% %msg%\\n")
if $app-name == "spinecad" and $msgid == "audit" then
    action(type="omfile" file="{folder}/audit" template="parsed")
"""


class Rsyslog(Server):
    """`tls` is as `Authority.issue` gives it."""

    def __init__(self, folder, tls):
        folder.mkdir(parents=True)
        self._folder, self.ports = folder, {protocol: free_port() for protocol in ("udp", "tls", "tcp")}
        (folder / "rsyslog.conf").write_text(_CONFIGURATION.format(folder=folder, **self.ports, **tls))
        command = [find_program("rsyslogd", "/usr/sbin"), "-n", "-i", "NONE", "-f", folder / "rsyslog.conf"]
        super().__init__(command, self.ports["tcp"], folder / "log")

    def entries(self):
        """The node's messages, each with the facility, severity and time that rsyslog read from its head."""
        file = self._folder / "audit"
        lines = [line.split(" ", 3) for line in file.read_text().split("\n")[:-1]] if file.exists() else []
        return [
            {"facility": int(facility), "severity": severity, "at": int(at), **json.loads(text)}
            for facility, severity, at, text in lines
        ]
