"""The settings that nodes with the same data must share, as digests that can be stored and compared."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

from dicom_node.config.destination import Destination
from dicom_node.config.location import ConfigError
from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from storage.queues.jobs import ModelConfig

_IN_WORDS = {"spinecad": "the version of spinecad"}


@dataclass(frozen=True)
class SharedSettings:
    digests: dict[str, str]
    """By the name of the setting."""
    workers_only: bool
    """True for `spinecad worker`, which sends nothing, and so needs only the same model and threshold."""

    def differences(self, theirs: Mapping[str, str]) -> list[str]:
        """The names of the settings in which another node differs."""
        names = self.digests.keys() if self.workers_only else self.digests.keys() | theirs.keys()
        return sorted(
            _IN_WORDS.get(name, name) for name in names if self.digests.get(name) != theirs.get(name)
        )

    def refusal(self, node: str, theirs: Mapping[str, str], shared: str) -> ConfigError:
        differences = self.differences(theirs)
        send_to = " and --send-to" if any(name.startswith("peers.") for name in differences) else ""
        return ConfigError(
            f"the node {node} uses the same {shared}, and differs in {', '.join(differences)}. "
            f"Give both the same settings{send_to}, or stop that node first"
        )


def shared_settings(settings: Settings, model: ModelConfig, *, workers_only: bool = False) -> SharedSettings:
    values = {"model": model.model, **json.loads(model.settings)}
    if not workers_only:
        values |= {"deliver": settings.deliver, "review.hold": settings.review.hold}
        values |= {f"priors.{name}": value for name, value in settings.priors}
        for name, destination in settings.destinations.items():
            table = next(table for table in ("peers", "hl7", "webhooks") if name in getattr(settings, table))
            values[f"{table}.{name}"] = _as_destination(destination)
    digests = {name: hashlib.sha256(json.dumps(value).encode()).hexdigest() for name, value in values.items()}
    return SharedSettings(digests, workers_only)


def _as_destination(to: Destination) -> list[object]:
    """All that decides what a destination is sent."""
    wanted = [to.wants_result(is_sender=is_sender) for is_sender in (True, False)]
    common = [wanted, sorted(to.outcomes), to.signed_only, to.withdraw]
    if isinstance(to, Peer):
        address = [to.ae_title, to.host.lower(), to.port, str(to.stow_server)]
        return [*common, *address, sorted(to.objects), to.confirm_results]
    return [*common, str(to).lower()]
