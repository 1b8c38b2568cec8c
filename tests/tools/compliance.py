"""Whether a Policy holds on a cluster, by ACM's rules. It shares no code with the product."""

from tests.lab.api import ApiError


def is_within(declared, live):
    if isinstance(declared, dict):
        return isinstance(live or {}, dict) and all(
            is_within(v, (live or {}).get(k)) for k, v in declared.items()
        )
    if isinstance(declared, list):
        return all(any(is_within(wanted, entry) for entry in live or ()) for wanted in declared)
    return declared == live or (live is None and declared in (0, False))


def holds(api, template):
    declared, compliance = template["objectDefinition"], template["complianceType"]
    metadata = declared["metadata"]
    try:
        live = api.list(declared["apiVersion"], declared["kind"], metadata.get("namespace"))
    except ApiError:
        live = []
    live = [obj for obj in live if metadata.get("name") in (None, obj["metadata"]["name"])]
    if compliance == "mustnothave":
        return not live
    content = {key: value for key, value in declared.items() if key not in ("metadata", "status")}
    return any(
        is_within(declared, obj)
        and (
            compliance == "musthave"
            or content == {k: v for k, v in obj.items() if k not in ("metadata", "status")}
        )
        for obj in live
    )


def violations(api, policies):
    """The kind of each object that is not as a Policy demands."""
    return [
        template["objectDefinition"]["kind"]
        for policy in policies
        for configuration in policy["spec"]["policy-templates"]
        for template in configuration["objectDefinition"]["spec"]["object-templates"]
        if not holds(api, template)
    ]
