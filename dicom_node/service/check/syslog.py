"""Whether the audit trail reaches syslog."""

from dicom_node.config.settings import SyslogSettings
from dicom_node.network import syslog
from dicom_node.service.check.result import CheckResult, Grade


def check_syslog(server: SyslogSettings, waiting: int) -> CheckResult:
    where = f"{server.host}:{server.port} by {server.protocol.upper()}"
    try:
        syslog.send(server, [])
    except OSError as error:
        return CheckResult(
            Grade.FAILED, "syslog", f"{where}: {error.strerror or error}; {waiting:,} entries wait"
        )
    if server.protocol == "udp":
        return CheckResult(Grade.NOTE, "syslog", f"{where}, which does not tell whether entries arrive")
    return CheckResult(Grade.OK, "syslog", f"{where}; {waiting:,} entries wait")
