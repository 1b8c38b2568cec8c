"""Explains why a Policy reaches no cluster, by the label that comes nearest to what its Placement asks."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches

from ztp_apply.model.objects import Json, listing
from ztp_apply.tools.hub.rules.clusters import SiteCluster
from ztp_apply.tools.hub.rules.placement import Label, label_selectors_of, labels_meeting
from ztp_apply.tools.hub.rules.selectors import requirements_of
from ztp_apply.tools.policies.rules.policy import title_of

# A label may have a value for each site. Only this many on either side, in sorted order, are compared.
_NEIGHBOURS = 25


class FleetLabels:
    """Every label that some cluster has."""

    def __init__(self, clusters: Iterable[SiteCluster]) -> None:
        values: dict[str, set[str]] = defaultdict(set)
        for cluster in clusters:
            for key, value in cluster.labels.items():
                values[key].add(str(value))
        self._values = {key: sorted(found) for key, found in values.items()}
        self._keys = sorted(values)
        self._labels = {(key, value) for key, found in values.items() for value in (*found, None)}

    def why_unplaced(self, placements: list[Json]) -> str:
        """Return why none of a Policy's Placements and PlacementRules selects a cluster."""
        if not placements:
            return "no PlacementBinding places it"
        for placement in placements:
            for selector in label_selectors_of(placement):
                for labels in map(labels_meeting, requirements_of(selector)):
                    if labels and self._labels.isdisjoint(labels):
                        wanted = listing([_as_text(label) for label in labels], 3)
                        lack = f"{title_of(placement)} asks for the label {wanted}, which no cluster has"
                        return lack + self._nearest(labels[0])
        titles = listing([title_of(placement) for placement in placements], 3)
        return f"no one cluster meets all that {titles} asks for, in labels, cluster sets and taints"

    def _nearest(self, label: Label) -> str:
        key, value = label
        near_key = _closest(key, self._keys, cutoff=0.6)
        if near_key is None:
            return ""
        near_value = _closest(value or "", self._values[near_key], cutoff=0)
        return f"; the nearest is {_as_text((near_key, near_value))}"


def _closest(word: str, ordered: list[str], cutoff: float) -> str | None:
    position = bisect_left(ordered, word)
    neighbours = ordered[max(position - _NEIGHBOURS, 0) : position + _NEIGHBOURS]
    return next(iter(get_close_matches(word, neighbours, n=1, cutoff=cutoff)), None)


def _as_text(label: Label) -> str:
    key, value = label
    return key if value is None else f"{key}={value}"
