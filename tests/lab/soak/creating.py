"""Parts of a payload that create. Each adds its claims and scripts to a Plan."""

from tests.lab import objects as o
from tests.lab.soak import bodies
from tests.lab.soak.judge import Claim
from tests.lab.soak.plan import DONE, annotate, instruct


def own_namespace(plan):
    plan.namespaces.append(name := plan.name("own"))
    plan.create(o.namespace(name, labels=bodies.labels(plan.rng)), wave=0)
    plan.settings["ZTP_NAMESPACE"] = plan.rng.choice([None, name])


def late_namespace(plan):
    plan.namespaces.append(name := plan.name("late"))
    plan.arrivals.append(o.namespace(name))


def own_kind(plan):
    group = plan.site.group
    plan.create(o.crd(group), wave=0)
    plan.makers += [lambda rng, name, ns: o.widget(group, name, ns, spec=bodies.tree(rng))] * 3


def late_kind(plan):
    group = plan.site.group
    plan.arrivals.append(o.crd(group, "Gadget", schema=bodies.TYPED_SCHEMA))
    plan.makers += [
        lambda rng, name, ns: o.obj(f"{group}/v1", "Gadget", name, ns, spec=bodies.typed_spec(rng))
    ] * 3


def run_owner(plan):
    plan.owner = owner = plan.body("boss", plan.site.ns, [bodies.cluster_role, bodies.configmap])
    metadata = owner["metadata"]
    parts = owner["apiVersion"], owner["kind"], metadata.get("namespace"), metadata["name"]
    plan.settings["ZTP_OWNER"] = "/".join(filter(None, parts))
    if plan.rng.random() < 0.5:
        plan.create(owner, wave=0)
    else:
        plan.arrivals.append(owner)


def plain_objects(plan):
    for _ in range(plan.rng.randint(3, 15)):
        plan.create(annotate(plan.body("plain"), bodies.texts(plan.rng)))


def generated_name(plan):
    manifest = plan.body("twin", makers=[bodies.secret, bodies.configmap, bodies.gizmo])
    manifest["metadata"]["generateName"] = manifest["metadata"].pop("name") + "-"
    plan.create(manifest)


def unknown_field(plan):
    manifest = plan.body("typo", makers=[bodies.gizmo, bodies.service, bodies.workload])
    manifest["spec"]["vlanID"] = 140
    is_stored = not plan.settings.get("ZTP_STRICT")
    plan.add(
        Claim(
            instruct(manifest, validate="warn"),
            "Created" if is_stored else "Failed",
            unknown=("spec.vlanID",),
        )
    )


def refused_field(plan):
    manifest = plan.body("refused", makers=[bodies.gizmo, bodies.service, bodies.workload])
    manifest["spec"]["vlanID"] = 140
    plan.add(Claim(manifest, "Failed"))


def version_gate(plan):
    plan.add(Claim(instruct(plan.body("newer"), cluster_version=">=4.19"), "Skipped"))
    plan.create(instruct(plan.body("current"), cluster_version=">=4.16 <4.19"))


def self_removing_job(plan):
    """With no pods to wait for, the real controllers complete and delete it at once."""
    spec = {"completions": 0, "ttlSecondsAfterFinished": 0}
    job = o.batch_job(plan.name("once"), plan.rng.choice(plan.namespaces), spec)
    plan.create(instruct(job, wait=plan.rng.choice(["none", "ready"])))


def deleted_meanwhile(plan):
    victim, (latch, release) = Claim(plan.body("victim"), "Created", deletions=1), plan.latch()
    plan.add(victim, latch)

    def script(api):
        yield {victim.name: DONE, latch.name: ["NotCreatedYet"]}
        api.delete(victim.manifest)
        api.create(release)

    plan.scripts.append(script)


def awaited(plan):
    """It becomes ready, and perhaps stops being so while the run waits for something else."""
    rng, ready = plan.rng, _ready("True")
    wait, reason = rng.choice([("condition=Ready", "NotReady"), ("status", "NotAsDeclared")])
    manifest = instruct(
        plan.body("awaited", makers=[bodies.gizmo]), wait=wait, soak=rng.choice(["0s", "200ms"])
    )
    if wait == "status":
        manifest["status"] = ready
    claim, (latch, release) = Claim(manifest, "Created", also={"status": ready}), plan.latch()
    relapses = rng.random() < 0.5
    plan.add(claim, *[latch] if relapses else [])

    def script(api):
        yield {claim.name: [reason]}
        api.set_status(manifest, ready)
        if relapses:
            yield {claim.name: DONE, latch.name: ["NotCreatedYet"]}
            api.set_status(manifest, _ready("False"))
            api.create(release)
            yield {claim.name: [reason]}
            api.set_status(manifest, ready)

    plan.scripts.append(script)


def _ready(status):
    return {"conditions": [{"type": "Ready", "status": status}]}


def invalid_object(plan):
    manifest = plan.body("invalid", makers=[bodies.service])
    manifest["spec"]["ports"][0]["port"] = 70000
    plan.add(Claim(manifest, "Failed"))


def failing_job(plan):
    spec = {"parallelism": 0, "completions": 1, "activeDeadlineSeconds": 0}
    plan.add(Claim(instruct(o.batch_job(plan.name("doomed"), plan.site.ns, spec), wait="ready"), "Failed"))
