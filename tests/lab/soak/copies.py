"""One object in several waves, with merges, deletes, waits and soaks, and the end state that they come to."""

from contextlib import suppress
from dataclasses import dataclass

from tests.lab import objects as o
from tests.lab.api import ApiError
from tests.lab.soak import bodies
from tests.lab.soak.judge import ABSENT, Claim
from tests.lab.soak.plan import instruct, store


@dataclass
class Copies:
    before: dict | None
    manifests: list
    data: dict | None  # what it has in the end; None if it is absent
    creates: int


def draw_copies(rng, name, ns):
    """A ConfigMap. Its end state comes from playing the copies in turn, as the manual has it."""
    before = rng.choice([None, o.configmap(name, ns, data={"theirs": "0"})])
    data, manifests, creates = before and before["data"], [], 0
    for wave in sorted(rng.sample(range(4), rng.randint(2, 4))):
        policy = rng.choice(["merge", "merge", "extend", "exact", "keep", "delete"])
        declared = {key: str(wave) for key in rng.sample("abc", 2)}
        manifest = o.configmap(name, ns, data=declared)
        manifests.append(instruct(manifest, wave=str(wave), on_existing=policy, wait="none"))
        creates += data is None and policy != "delete"
        if policy == "delete":
            data = None
        elif data is None or policy == "exact":
            data = declared
        elif policy != "keep":
            data = data | declared
    return Copies(before, manifests, data, creates)


def copies_across_waves(plan):
    if not plan.settings.get("ZTP_WAVES") or plan.owner:
        return
    copies = draw_copies(plan.rng, plan.name("copies"), plan.site.ns)
    for index, manifest in enumerate(copies.manifests):
        manifest = instruct(manifest, soak=plan.rng.choice(["0s", "0s", "100ms"]))
        data = copies.data and dict.fromkeys(["theirs", *"abc"], ABSENT) | copies.data
        claim = Claim(manifest, "Copy", None if index else copies.before, data and {"data": data})
        claim.deletions = max(0, copies.creates - 1) if index == 0 else 0
        plan.add(claim)


def awaited_before_a_later_patch(plan):
    """The first copy's wait has to be met for the second copy's spec too, unless a third deletes it."""
    if not plan.settings.get("ZTP_WAVES") or plan.owner:
        return
    body, is_deleted = plan.body("patched", plan.site.ns, [bodies.gizmo]), plan.rng.random() < 0.3
    valid = {"conditions": [{"type": "Valid", "status": "True"}]}
    copies = [
        instruct(body, wave="0", on_existing="merge", wait="status") | {"status": valid},
        instruct(body | {"spec": {"size": 100}}, wave="1", on_existing="merge", wait="none"),
        instruct(body, wave="2", on_existing="delete", wait="none"),
    ]
    end = (
        None
        if is_deleted
        else {"spec": body["spec"] | {"size": 100}, "status": valid | {"observedGeneration": 2}}
    )
    plan.add(*(Claim(manifest, "Copy", also=end) for manifest in copies[: 2 + is_deleted]))
    name = body["metadata"]["name"]

    def script(api):
        yield {name: ["NotAsDeclared"]}
        api.set_status(body, valid | {"observedGeneration": 1})
        yield {name: ["NotReady"]}  # before a deletion, only a retry gets to see this
        with suppress(ApiError):
            api.set_status(body, {"observedGeneration": 2})

    plan.scripts.append(script)


def undone_meanwhile(plan):
    """Its maker puts back a merged field, or an object that was deleted."""
    live = plan.body("undone", plan.site.ns, [bodies.gizmo])
    is_deleted = plan.rng.random() < 0.5
    manifest = instruct(
        live | {"spec": {"size": 100}}, on_existing="delete" if is_deleted else "merge", wait="none"
    )
    claim, (latch, release) = Claim(manifest, "Deleted" if is_deleted else "Merged", live), plan.latch()
    plan.add(claim, latch)

    def script(api):
        yield {
            claim.name: ["Deleted", "AlreadyAbsent", "Merged", "AlreadyExists"],
            latch.name: ["NotCreatedYet"],
        }
        if is_deleted:
            store(api, live)
        else:
            api.patch(live, {"spec": {"size": live["spec"]["size"]}})
        api.create(release)

    plan.scripts.append(script)
