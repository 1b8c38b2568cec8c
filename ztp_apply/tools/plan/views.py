"""A plan as text for a reviewer, and as plain manifests for another program."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ztp_apply.model import options, redact
from ztp_apply.model.duration import format_duration
from ztp_apply.model.objects import Json, counted, key_of, kind_of, mapping_at, title, with_metadata
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.policies.rules.origin import PolicyState
from ztp_apply.tools.shipping import node, secret_values

_WIDTH = 120
_ACTIONS = ("delete", "create", "create or merge", "merge", "await", "skip")
# In a declared status these only say which entry is meant.
_UNSAID = ("apiVersion", "kind", "namespace", "message", "reason")


def as_text(plan: Json) -> Iterator[str]:
    """Yield the lines of the plan: the site's Policies, the installer's share, and then each wave."""
    steps = sum(len(wave["objects"]) for wave in plan["waves"])
    counts = f"{counted(len(plan['installer']), 'object')} for the installer, {steps:,} for the Job"
    yield f"{plan['site']}: {counts}" if plan["site"] else counts
    yield from _policy_lines(plan["policies"])
    for heading, objects in _by_policy("Installer", plan["installer"]).items():
        yield heading
        yield from _lines("render", objects)
    for wave in plan["waves"]:
        stage = f"Wave {wave['wave']}" if len(plan["waves"]) > 1 else "Job"
        for heading, objects in _by_policy(stage, wave["objects"]).items():
            yield heading
            for action in _ACTIONS:
                yield from _lines(action, [step for step in objects if step["action"] == action])
    cut = plan["leftToTALM"]
    if cut:
        yield f"Left to TALM, from wave {cut['fromWave']}"
        yield from _wrapped("Policies", ", ".join(cut["policies"]))
        yield from _wrapped("because", cut["reason"])


def _policy_lines(policies: list[Json]) -> Iterator[str]:
    """Yield a line for each thing that can become of a Policy, with the Policies that it becomes of."""
    if policies:
        yield "Policies"
    for state in PolicyState:
        names = [policy["name"] for policy in policies if policy["state"] == state]
        yield from _wrapped(state, ", ".join(names))


def _by_policy(stage: str, objects: list[Json]) -> dict[str, list[Json]]:
    """Return the objects of one stage, under headings that name the Policies behind them."""
    groups: dict[str, list[Json]] = defaultdict(list)
    for obj in objects:
        names = " and ".join(policy["name"] for policy in obj["policies"])
        groups[f"{stage}, from {names}" if names else stage].append(obj)
    return groups


def _wrapped(label: str, text: str) -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=f"  {label:16} ",
        subsequent_indent=" " * 21,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _lines(action: str, steps: list[Json]) -> Iterator[str]:
    """Yield a line for each kind and wait among the steps, with each namespace named once."""
    groups: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for step in steps:
        groups[step["kind"], _conditions(step)][step["namespace"]].append(step["name"] or "(any)")
    for (kind, conditions), by_namespace in groups.items():
        named = ", ".join(_in_namespace(namespace, names) for namespace, names in by_namespace.items())
        yield from _wrapped(action, f"{kind} {named}{conditions}")
        action = ""


def _in_namespace(namespace: str, names: list[str]) -> str:
    """Return the names as in ns/a or ns/{a, b}."""
    listed = ", ".join(names)
    if not namespace:
        return listed
    return f"{namespace}/{{{listed}}}" if len(names) > 1 else f"{namespace}/{listed}"


def _conditions(step: Json) -> str:
    """Return the end of a step's line: what it approves, waits for and applies to."""
    wait = step.get("wait", "none")
    until = ", ".join(dict.fromkeys(_facts(step["status"], ""))) if wait == "status" else wait
    parts = [
        step.get("approvesUpgrades") and "approving upgrades",
        wait != "none" and f"until {redact.shorten(until.removeprefix('condition='), 200)}",
        step.get("soakSeconds") and f"soaking for {format_duration(step['soakSeconds'])}",
        step.get("clusterVersion") and f"on {step['clusterVersion']}",
    ]
    return "".join(f"; {part}" for part in parts if part)


def _facts(value: Any, key: str) -> Iterator[str]:
    """Yield a declared status as short facts, such as Ready=True."""
    if isinstance(value, dict) and {"type", "status"} <= value.keys():
        yield f"{value['type']}={value['status']}"
    elif isinstance(value, dict):
        for name, inner in value.items():
            if name not in _UNSAID:
                yield from _facts(inner, key if name == "name" and key else name)
    elif isinstance(value, list):
        for entry in value:
            yield from _facts(entry, key)
    else:
        yield f"{key}={str(value).lower() if isinstance(value, bool) else value}"


def plain_manifests(
    manifests: list[Manifest], installer: list[Json], waves: bool
) -> tuple[list[Json], list[str]]:
    """Return all that the site gets, and the titles of the objects in which secrets were masked."""
    objects = []
    for manifest in sorted(manifests, key=lambda manifest: manifest.wave if waves else 0):
        obj = node.as_shipped(manifest)
        annotations = mapping_at(obj, "metadata", "annotations")
        if waves and options.read_wave(annotations, "") != manifest.wave:  # It came from a file's name.
            obj = with_metadata(obj, annotations=annotations | {options.WAVE: str(manifest.wave)})
        objects.append(obj)
    # Of a bundle, `manifests` has only what the Job awaits of the installer's objects.
    whole = {(kind_of(obj), key_of(obj)[1]) for obj in objects if "spec" in obj}
    objects = [obj for obj in installer if (kind_of(obj), key_of(obj)[1]) not in whole] + objects
    hidden = [title(obj["kind"], *key_of(obj)) for obj in objects if secret_values.holds_secret(obj)]
    return [secret_values.masked(obj) if secret_values.holds_secret(obj) else obj for obj in objects], hidden
