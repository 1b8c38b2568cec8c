"""Parts of a payload that meet an existing object. Each adds its claims and scripts to a Plan."""

from copy import deepcopy

from tests.lab import objects as o
from tests.lab.soak import bodies
from tests.lab.soak.judge import ABSENT, MARK, Claim
from tests.lab.soak.plan import annotate, instruct, store

_FINALIZER = "example.com/hold"


def _live(plan, word, makers=bodies.ANY):
    return plan.body(word, plan.site.ns, makers)


def _changed(plan, live):
    """The same, but for one value deep inside it, or a label."""
    manifest = deepcopy(live)
    spec = manifest.get("spec", {})
    if "template" in spec:
        spec["template"]["spec"]["containers"][-1]["image"] += "-new"
    elif "size" in spec:
        spec["ports"][-1]["number"] += 1
    elif "stringData" in manifest:
        manifest["stringData"]["password"] += "-new"
    elif "rules" in manifest:
        manifest["rules"][-1]["verbs"].pop()
    elif "binaryData" in manifest:
        manifest["data"]["added"] = "value"
    else:
        manifest["metadata"]["labels"]["revision"] = "new"
    return manifest


def identical(plan):
    live = _live(plan, "same")
    policy = plan.rng.choice(["keep", "fail", "merge", "extend"])
    plan.add(Claim(instruct(live, on_existing=policy), "Unchanged", live))


def kept(plan):
    live = _live(plan, "kept")
    plan.add(Claim(instruct(_changed(plan, live), on_existing="keep"), "Differs", live))


def merged(plan):
    live, theirs = _live(plan, "merged"), {"example.com/theirs": "stays"}
    manifest = instruct(_changed(plan, live), on_existing="merge")
    plan.add(Claim(manifest, "Merged", annotate(live, theirs), also={"metadata": {"annotations": theirs}}))


def extended(plan):
    live, port = _live(plan, "extended", [bodies.gizmo]), {"name": "added", "number": 1}
    manifest = instruct(live | {"spec": {"tags": ["added"], "ports": [port]}}, on_existing="extend")
    spec = live["spec"] | {"tags": ["added", *live["spec"]["tags"]], "ports": [port, *live["spec"]["ports"]]}
    plan.add(Claim(manifest, "Merged", live, also={"spec": spec}))


def replaced(plan):
    live = _live(plan, "replaced", [bodies.gizmo])
    manifest = live | {"spec": {"limits": {"only": "this"}}}
    spec = live["spec"] | {"limits": dict.fromkeys(live["spec"]["limits"], ABSENT)}
    plan.add(
        Claim(instruct(manifest, on_existing="merge", replace="spec.limits"), "Merged", live, {"spec": spec})
    )


def upgraded_kind(plan):
    """Under the old schema, the resource would lose its new field."""
    group, fields = plan.site.group, {"size": {"type": "integer"}}
    old = o.crd(group, "Dial", schema=o.spec_schema(fields))
    new = o.crd(group, "Dial", schema=o.spec_schema(fields | {"added": {"type": "string"}}))
    resource = o.obj(f"{group}/v1", "Dial", plan.name("dial"), plan.site.ns, spec={"size": 1, "added": "new"})
    claims = Claim(instruct(new, on_existing="merge"), "Merged", old), Claim(resource, "Created")
    plan.add(*plan.rng.sample(claims, 2))


def changed_by_a_later_wave(plan):
    """Perhaps it is deleted afterwards, and the later copy alone would not bring all of it back."""
    if not plan.settings.get("ZTP_WAVES"):
        return
    first = instruct(plan.body("twice", makers=[bodies.configmap]), on_existing="keep")
    second = instruct(first | {"data": {"later": "wave"}}, on_existing="merge")
    plan.add(claim := Claim(first, "Created", deletions=plan.rng.randint(0, 1)), wave=0)
    plan.add(Claim(second, "Merged", has_earlier_copy=True), wave=1)
    latch, release = plan.latch()
    plan.add(latch, wave=2)

    def script(api):
        yield {latch.name: ["NotCreatedYet"]}
        if claim.deletions:
            api.delete(first)
        api.create(release)

    plan.scripts.append(script)


def made_by_another(plan):
    live = _live(plan, "theirs")
    manifest, state = plan.rng.choice([(live, "Unchanged"), (_changed(plan, live), "Merged")])
    plan.add(claim := Claim(instruct(manifest, on_missing="wait", on_existing="merge"), state))

    def script(api):
        yield {claim.name: ["NotCreatedYet"]}
        claim.before = store(api, live)

    plan.scripts.append(script)


def on_its_way_out(plan):
    manifest = _live(plan, "going")
    live = deepcopy(manifest)
    live["metadata"] |= {"finalizers": [_FINALIZER]}
    plan.add(claim := Claim(manifest, "Created", live))

    def script(api):
        api.delete(live)
        yield from _let_go(api, claim)

    plan.scripts.append(script)


def removed(plan):
    manifest = _live(plan, "removed")
    instruction = plan.rng.choice([{"management_state": "Removed"}, {"on_existing": "delete"}])
    live = (
        annotate(manifest, {MARK: plan.site.mark})
        if "management_state" in instruction
        else deepcopy(manifest)
    )
    claim = Claim(
        instruct(manifest, wait="none", **instruction), "Deleted", plan.rng.choice([live, live, None])
    )
    plan.add(claim)
    if claim.before and plan.rng.random() < 0.5:
        live["metadata"]["finalizers"] = [_FINALIZER]
        plan.scripts.append(lambda api: _let_go(api, claim))


def _let_go(api, claim):
    yield {claim.name: ["BeingDeleted"]}
    api.patch(claim.manifest, {"metadata": {"finalizers": None}})


def left_alone(plan):
    """Unmanaged, or to be removed but not of this payload's making."""
    live, state = _live(plan, "spared"), plan.rng.choice(["Unmanaged", "Removed"])
    plan.add(Claim(instruct(_changed(plan, live), management_state=state), "Skipped", live))


def forbidden_difference(plan):
    live = _live(plan, "clash")
    plan.add(Claim(instruct(_changed(plan, live), on_existing="fail"), "Failed", live))


def immutable_difference(plan):
    live = _live(plan, "frozen", [bodies.configmap, bodies.secret]) | {"immutable": True}
    plan.add(Claim(instruct(_changed(plan, live), on_existing="merge"), "Failed", live))
