"""What the audit log says was created, and what was created twice.

A server refuses a second create of a name that exists. So a repeat is either of an object that went in
between, such as a Job with a zero TTL, or a twin under another generated name.
"""

from collections import Counter
from typing import NamedTuple


class Created(NamedTuple):
    resource: str
    namespace: str
    name: str  # or its generateName; empty if the server chose it


def creates(requests, generated=()):
    """`requests` are audit events. Names that start with one of the `generated` prefixes count as one."""
    found = Counter()
    for event in requests:
        ref = event.get("objectRef", {})
        is_stored = event.get("responseStatus", {}).get("code") == 201 and "dryRun" not in event["requestURI"]
        if is_stored and "subresource" not in ref and not ref["resource"].endswith("reviews"):
            name = ref.get("name", "")
            name = next((prefix for prefix in generated if name.startswith(prefix)), name)
            found[Created(ref["resource"], ref.get("namespace", ""), name)] += 1
    return found


def stored_writes(requests):
    """Counts the writes that the server has carried out, by verb and name."""
    return Counter(
        (event["verb"], event["objectRef"].get("name"))
        for event in requests
        if event["verb"] in ("create", "update", "delete")
        and event.get("responseStatus", {}).get("code", 500) < 300
        and "dryRun" not in event["requestURI"]
    )


def created_twice(requests, generated=(), excused=()):
    """`excused` has a name once for each further create that is right, as after somebody deleted it."""
    extra = Counter(excused)
    return {key: count for key, count in creates(requests, generated).items() if count > 1 + extra[key.name]}
