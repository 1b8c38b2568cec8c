"""Parts of a payload that the controllers or admission spoil if they are created in the wrong order."""

from tests.lab import objects as o
from tests.lab.soak import bodies
from tests.lab.soak.judge import Claim
from tests.lab.soak.plan import DONE, instruct

_FOREIGN_UID = "00000000-0000-4000-8000-00000000dead"


def exported_dependent(plan):
    owner = plan.body("owner")
    plan.create(*plan.rng.sample([owner, _dependent_of(plan, owner)], 2))


def _dependent_of(plan, owner):
    """With another cluster's UID for its owner, the garbage collector would take it."""
    dependent = plan.body("dependent", owner["metadata"].get("namespace"), [bodies.configmap, bodies.gizmo])
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": owner["metadata"]["name"]}
    dependent["metadata"] |= {"ownerReferences": [reference | {"uid": _FOREIGN_UID}], "resourceVersion": "7"}
    return dependent


def token_secret(plan):
    account = plan.body("account", makers=[bodies.service_account])
    plan.create(*plan.rng.sample([account, _token_for(plan, account)], 2))


def token_of_a_late_account(plan):
    account = plan.body("account", plan.site.ns, [bodies.service_account])
    plan.create(token := _token_for(plan, account))

    def script(api):
        yield {token["metadata"]["name"]: ["DependencyMissing"]}
        api.create(account)

    plan.scripts.append(script)


def _token_for(plan, account):
    annotations = {"kubernetes.io/service-account.name": account["metadata"]["name"]}
    if plan.rng.random() < 0.5:
        annotations["kubernetes.io/service-account.uid"] = _FOREIGN_UID
    name, ns = plan.name("token"), account["metadata"]["namespace"]
    return o.obj("v1", "Secret", name, ns, annotations, type="kubernetes.io/service-account-token")


def limit_range(plan):
    ns, default = plan.rng.choice(plan.namespaces), {"memory": f"{plan.rng.randint(65, 99)}Mi"}
    spec = {"limits": [{"type": "Container", "default": default}]}
    claims = [Claim(o.obj("v1", "LimitRange", plan.name("limits"), ns, spec=spec), "Created")]
    for _ in range(2):
        pod = instruct(o.obj("v1", "Pod", plan.name("pod"), ns, spec=bodies.pod_spec(plan.rng)), wait="none")
        containers = [c | {"resources": {"limits": default}} for c in pod["spec"]["containers"]]
        claims.append(Claim(pod, "Created", also={"spec": {"containers": containers}}))
    plan.add(*claims)


def quota(plan):
    """Until its controller has counted, it refuses every ConfigMap in its namespace."""
    ns = plan.rng.choice(plan.namespaces)
    limit = o.obj("v1", "ResourceQuota", plan.name("quota"), ns, spec={"hard": {"configmaps": "500"}})
    plan.create(limit, plan.body("counted", ns, [bodies.configmap]))


def other_governor(plan):
    """These change nothing here, but the Job cannot know that."""
    name, spec = plan.name("governor"), {"policyName": "absent", "validationActions": ["Audit"]}
    governors = [
        o.obj("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", name, spec=spec),
        o.obj("scheduling.k8s.io/v1", "PriorityClass", name, value=plan.rng.randint(1, 99)),
    ]
    plan.create(plan.rng.choice(governors))


def prerequisite_deleted_meanwhile(plan):
    """The controllers then delete what depends on it."""
    account = plan.body("root", makers=[bodies.service_account])
    makers = [_token_for] if plan.owner else [_token_for, _dependent_of]  # a second owner would keep it alive
    manifests = account, plan.rng.choice(makers)(plan, account)
    claims, (latch, release) = [Claim(m, "Created", deletions=1) for m in manifests], plan.latch()
    plan.add(*claims, latch)

    def script(api):
        yield {claim.name: DONE for claim in claims} | {latch.name: ["NotCreatedYet"]}
        api.delete(account)
        api.create(release)

    plan.scripts.append(script)
