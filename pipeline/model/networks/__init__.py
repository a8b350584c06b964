"""The networks that can score a view, by the names that `model.json` and `--network` give them."""

from pipeline.model.device import best_device
from pipeline.model.networks.axial import AxialNetwork, CompactNetwork
from pipeline.model.networks.layers import Network
from pipeline.model.networks.paper import PaperNetwork
from pipeline.model.networks.three_plane import ThreePlaneNetwork

__all__ = ["NETWORKS", "Network", "best_device"]

NETWORKS: dict[str, type[Network]] = {
    "three-plane": ThreePlaneNetwork,
    "axial": AxialNetwork,
    "compact": CompactNetwork,
    "paper": PaperNetwork,
}
