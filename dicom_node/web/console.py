"""The settings, stores and services that the routes share."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from dicom_node.config.settings import Settings
from dicom_node.review.actions import ReviewActions
from dicom_node.runtime.shared_status import ProcessStatus
from dicom_node.runtime.stores import Stores
from dicom_node.web.auth.access_log import AccessLog
from dicom_node.web.auth.logins import Logins


@dataclass(eq=False)
class Console:
    settings: Settings
    stores: Stores
    process_statuses: list[ProcessStatus]

    def __post_init__(self) -> None:
        self.database = self.stores.database
        self.reviews = ReviewActions(self.settings, self.stores)
        self.access_log = AccessLog(self.database)
        self.logins = Logins(self.database, self.access_log)


async def _console(request: Request) -> Console:
    return request.app.state.console


TheConsole = Annotated[Console, Depends(_console)]
