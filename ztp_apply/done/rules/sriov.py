"""Finds reasons to doubt a SriovNetworkNodeState that says Succeeded.

Its status names no generation, so Succeeded may be about earlier node policies. The operator copies each
policy into the spec of the states whose NICs it selects. The node's daemon then says InProgress, some seconds
later, and at the end reports the NICs as they are.
"""

from collections.abc import Callable, Iterator

from ztp_apply.done.rules.verdict import Obstacle, degraded, number, settling, under_way
from ztp_apply.existing.rules.managers import changed_at, last_written
from ztp_apply.model.objects import GroupKind, Json, entries_at, listing, mapping_at, name_of, text_at

NODE_STATE = GroupKind("sriovnetwork.openshift.io", "SriovNetworkNodeState")
NODE_POLICY = GroupKind("sriovnetwork.openshift.io", "SriovNetworkNodePolicy")

_REACTS_WITHIN = 15  # The operator or the daemon gets this many seconds to react to a change.

AllStates = Callable[[], list[Json]]  # They are read only if a policy selects none of a node's NICs.
NodeLabels = Callable[[], dict[str, Json]]  # They are read only if a policy would be an obstacle.


def obstacles(
    state: Json, policies: list[Json], node_labels: NodeLabels, all_states: AllStates, now: float
) -> Iterator[Obstacle]:
    """Yield each reason why the state may not reflect the present policies yet."""
    for policy in policies:
        if name_of(policy) == "default":  # The operator ignores that one.
            continue
        for obstacle in _policy_obstacles(state, policy, all_states, now):
            labels = node_labels().get(name_of(state))  # A node that is not known may be selected.
            if labels is None or mapping_at(policy, "spec", "nodeSelector").items() <= labels.items():
                yield obstacle
    reported = {text_at(nic, "pciAddress"): nic for nic in entries_at(state, "status", "interfaces")}
    for wanted in entries_at(state, "spec", "interfaces"):
        nic = reported.get(text_at(wanted, "pciAddress"))
        if nic and number(nic, "numVfs") < number(wanted, "numVfs"):
            counts = f"{number(nic, 'numVfs')} of {number(wanted, 'numVfs')}"
            yield Obstacle(under_way(f"its NIC {nic.get('name')} has {counts} virtual functions"))
    has_reported_since = 0 < changed_at(state) < last_written(state, "f:status")
    if entries_at(state, "spec", "interfaces") and not has_reported_since:
        words = "its Succeeded may be from before its spec changed"
        yield settling(words, state, changed_at(state), now, _REACTS_WITHIN)


def _policy_obstacles(state: Json, policy: Json, all_states: AllStates, now: float) -> Iterator[Obstacle]:
    """Yield an obstacle unless the state's spec reflects the policy, or the policy is for other nodes."""
    title = f"{NODE_POLICY.kind} {name_of(policy)}"
    specified = entries_at(state, "spec", "interfaces")
    copied_policies = {group.get("policyName") for nic in specified for group in entries_at(nic, "vfGroups")}
    selected = _selected_nics(policy, state)
    is_copied = name_of(policy) in copied_policies
    if is_copied and changed_at(policy) <= changed_at(state):
        return
    # A policy of a higher priority may have taken its place, and a policy for no VFs has no group.
    if is_copied or (selected and selected <= {nic.get("pciAddress") for nic in specified}):
        yield settling(f"may not reflect {title} yet", policy, changed_at(policy), now, _REACTS_WITHIN)
    elif selected or not entries_at(state, "status", "interfaces"):
        yield Obstacle(under_way(f"it does not reflect {title} yet"))
    elif not any(_selected_nics(policy, other) for other in all_states()):
        nics = [text_at(nic, "name") for nic in entries_at(state, "status", "interfaces")]
        yield Obstacle(degraded(f"the nicSelector of {title} selects none of its NICs: {listing(nics)}"))


def _selected_nics(policy: Json, state: Json) -> set[str]:
    """Return the PCI addresses of the state's NICs that the policy's nicSelector selects."""
    selector = mapping_at(policy, "spec", "nicSelector")
    names = {str(name).partition("#")[0] for name in selector.get("pfNames") or ()}

    def is_selected(nic: Json) -> bool:
        return (
            all(selector.get(key) in (None, "", nic.get(key)) for key in ("vendor", "deviceID", "netFilter"))
            and nic.get("pciAddress") in (selector.get("rootDevices") or [nic.get("pciAddress")])
            and (not names or not names.isdisjoint([nic.get("name"), *(nic.get("altNames") or ())]))
        )

    nics = entries_at(state, "status", "interfaces") if any(selector.values()) else []
    return {text_at(nic, "pciAddress") for nic in nics if is_selected(nic)}
