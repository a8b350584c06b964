"""Graphs of touching regions, held as arrays, and the graph cut that both merging stages use."""

from dataclasses import dataclass

import maxflow
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pipeline.imaging.geometry import Floats
from pipeline.imaging.volume import Mask

RegionLabels = NDArray[np.int32]
Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Contacts:
    """Each pair of regions that touch, once, and along how many voxel faces."""

    a: Indices
    b: Indices
    faces: Indices

    @classmethod
    def between(cls, labels: RegionLabels, axes: tuple[int, ...]) -> "Contacts":
        base = int(labels.max()) + 1
        codes = []
        for axis in axes:
            one, other = (labels[(slice(None),) * axis + (side,)] for side in (slice(-1), slice(1, None)))
            differ = one != other
            one, other = one[differ].astype(np.intp), other[differ].astype(np.intp)
            codes.append((np.minimum(one, other) * base + np.maximum(one, other))[(one > 0) & (other > 0)])
        pairs, faces = np.unique(np.concatenate(codes), return_counts=True)
        return cls(pairs // base, pairs % base, faces)

    def where(self, keep: Mask) -> "Contacts":
        return Contacts(self.a[keep], self.b[keep], self.faces[keep])


def climb(heights: Floats, contacts: Contacts) -> Indices:
    """For each region, the local maximum that it reaches by always stepping to its highest neighbour."""
    order = np.argsort(heights, kind="stable")
    rank = np.argsort(order)
    best = rank.copy()
    np.maximum.at(best, contacts.a, rank[contacts.b])
    np.maximum.at(best, contacts.b, rank[contacts.a])
    summit = order[best]
    while not np.array_equal(higher := summit[summit], summit):
        summit = higher
    return summit


def cut(evidence: Floats, contacts: Contacts, strength: Floats) -> Mask:
    """The regions to keep, at least cost: `evidence` for each dropped, `strength` for each contact cut."""
    graph = maxflow.GraphFloat()
    nodes = graph.add_grid_nodes(len(evidence))
    graph.add_grid_tedges(nodes, np.maximum(-evidence, 0), np.maximum(evidence, 0))
    if len(strength):
        graph.add_edges(contacts.a, contacts.b, strength, strength)
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def join(keep: Mask, contacts: Contacts, needed: Mask) -> RegionLabels:
    """Number, from 1, the connected groups of kept regions that hold a `needed` one. The others get 0."""
    joined = contacts.where(keep[contacts.a] & keep[contacts.b])
    graph = coo_array((joined.faces, (joined.a, joined.b)), (len(keep),) * 2)
    _, group = connected_components(graph, directed=False)
    wanted = np.zeros(len(keep), dtype=bool)
    wanted[group[keep & needed]] = True
    return (np.cumsum(wanted) * wanted)[group].astype(np.int32)
