"""All the checks, in the order in which they are shown."""

from collections.abc import Iterator
from contextlib import closing

from dicom_node.config.location import ConfigError
from dicom_node.config.settings import Settings
from dicom_node.network.tls import tls_context
from dicom_node.runtime.model_config import configured_model
from dicom_node.runtime.outages import outage
from dicom_node.runtime.stalls import find_stalls
from dicom_node.runtime.stores import Stores, open_stores
from dicom_node.service.agreement.shared_settings import SharedSettings, shared_settings
from dicom_node.service.check.archives import check_archives
from dicom_node.service.check.database import check_database
from dicom_node.service.check.files import check_disk, check_set_aside, check_store
from dicom_node.service.check.openid import check_openid
from dicom_node.service.check.peers import check_peers
from dicom_node.service.check.result import CheckResult, Grade
from dicom_node.service.check.syslog import check_syslog
from dicom_node.service.check.verify import verify_store
from storage.database import UNAVAILABLE, DatabaseError
from storage.records import audit


def check_node(settings: Settings, *, verify: bool = False) -> Iterator[CheckResult]:
    """With `verify`, every stored file is also read and compared with its checksum."""
    who = ", ".join(settings.senders) or "any program on this machine"
    yield CheckResult(
        Grade.OK, "configuration", f"{settings.ae_title} on {settings.host} port {settings.port}, for {who}"
    )
    try:
        model = configured_model(settings)
        yield CheckResult(Grade.OK, "model", model.model)
        if settings.tls:
            tls_context(settings.tls, server=True)
            yield CheckResult(Grade.OK, "tls", "the certificate, its key and the CA can be loaded")
        stores = open_stores(settings)
    except ConfigError as error:
        yield CheckResult(Grade.FAILED, *str(error).split(": ", 1))
        return
    yield check_disk(stores.inbox)
    yield from check_set_aside(stores.inbox)
    yield check_store(settings, stores)
    with closing(stores.database):
        yield from _check_work(settings, stores, shared_settings(settings, model), verify=verify)
    yield from check_peers(settings)
    yield from check_archives(settings)
    if settings.openid:
        yield check_openid(settings.openid)


def _check_work(
    settings: Settings, stores: Stores, ours: SharedSettings, *, verify: bool
) -> Iterator[CheckResult]:
    try:
        stores.database.migrate()
        with stores.database.reading() as connection:
            found = list(check_database(stores.database, connection, ours))
            stalls = find_stalls(settings, stores.inbox, connection)
            unsent = audit.count_unforwarded(connection)
        yield from found
        if settings.syslog:
            yield check_syslog(settings.syslog, unsent)
        if verify:
            yield from verify_store(stores)
    except (*UNAVAILABLE, DatabaseError) as error:
        yield CheckResult(Grade.FAILED, "database", (outage(error) or str(error)).removeprefix("database: "))
        stalls = find_stalls(settings, stores.inbox, None)
    for stall in stalls:
        yield CheckResult(Grade.FAILED, stall.work, stall.detail)
