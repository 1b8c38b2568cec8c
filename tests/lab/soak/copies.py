"""One object in several waves, with merges, deletes, waits and soaks, and the end state that they come to."""

from collections import Counter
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
    writes: Counter  # by verb


def draw_copies(rng, name, ns):
    """A ConfigMap. Its end state comes from playing the copies in turn, as the manual has it."""
    before = rng.choice([None, o.configmap(name, ns, data={"theirs": "0"})])
    data, manifests, writes = before and before["data"], [], Counter()
    for wave in sorted(rng.sample(range(4), rng.randint(2, 4))):
        policy = rng.choice(["merge", "merge", "extend", "exact", "keep", "delete"])
        declared = {key: str(wave) for key in rng.sample("abc", 2)}
        manifest = o.configmap(name, ns, data=declared)
        manifests.append(instruct(manifest, wave=str(wave), on_existing=policy, wait="none"))
        earlier = data
        if policy == "delete":
            data = None
        elif data is None or policy == "exact":
            data = declared
        elif policy != "keep":
            data = data | declared
        if data != earlier:
            writes["create" if earlier is None else "delete" if data is None else "update"] += 1
    return Copies(before, manifests, data, writes)


def copies_across_waves(plan):
    if not plan.settings.get("ZTP_WAVES") or plan.owner:
        return
    copies = draw_copies(plan.rng, plan.name("copies"), plan.site.ns)
    for index, manifest in enumerate(copies.manifests):
        manifest = instruct(manifest, soak=plan.rng.choice(["0s", "0s", "100ms"]))
        data = copies.data and dict.fromkeys(["theirs", *"abc"], ABSENT) | copies.data
        claim = Claim(manifest, "Copy", None if index else copies.before, data and {"data": data})
        if index == 0:
            claim.deletions = max(0, copies.writes["create"] - 1)
            claim.writes = copies.writes
        plan.add(claim)
    last = claim.manifest
    if last["metadata"]["annotations"]["ztp-apply/on-existing"] in ("merge", "extend", "exact"):
        plan.typos.append((claim, {"data": dict.fromkeys(last["data"], "typo")}))


def awaited_without_a_name(plan):
    """A later wave may delete the object that the wait has found."""
    labels = {"awaited": plan.name("label")}
    live = o.configmap(plan.name("found"), plan.site.ns, labels=labels)
    pattern = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": plan.site.ns, "labels": labels},
    }
    plan.add(Claim(instruct(pattern, on_missing="wait", wait="none"), "Copy"), wave=0)
    if plan.settings.get("ZTP_WAVES"):
        gone = Claim(
            instruct(live, on_existing="delete", wait="none"), "Deleted", live, writes=Counter(delete=1)
        )
        plan.add(gone, wave=plan.rng.randint(1, 2))
    else:
        plan.arrivals.append(live)


def job_in_two_waves(plan):
    """Both waves declare it, and it has removed itself before the second one begins."""
    if not plan.settings.get("ZTP_WAVES") or plan.owner:
        return
    job = o.batch_job(plan.name("twice"), plan.site.ns, {"completions": 0, "ttlSecondsAfterFinished": 0})
    for wave in (0, 2):
        state = "Created" if wave == 0 else "Unchanged"
        plan.add(Claim(instruct(job, wait="ready"), state, has_earlier_copy=bool(wave)), wave=wave)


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
