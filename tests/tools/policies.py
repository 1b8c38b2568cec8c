"""Small Policies for the tests of `bundle`."""

from tests.lab import objects as o

API = "policy.open-cluster-management.io/v1"
WAVE = "ran.openshift.io/ztp-deploy-wave"


def entry(obj, compliance="musthave", **fields):
    return {"complianceType": compliance, "objectDefinition": obj, **fields}


def configuration(*objects, name="config", annotations=None, **spec):
    """Each is an entry of object-templates, or an object that it must have."""
    entries = [x if "complianceType" in x else entry(x) for x in objects]
    base = {"remediationAction": "inform", "namespaceSelector": {"include": ["*"], "exclude": ["kube-*"]}}
    listed = {"object-templates": entries} if entries else {}
    return o.obj(API, "ConfigurationPolicy", name, None, annotations, spec=base | listed | spec)


def policy(*contents, name="p", wave="1", annotations=None, labels=None, **spec):
    """Of whole templates, or of what `configuration` takes."""
    is_whole = contents and contents[0].get("apiVersion", "").startswith("policy.open-cluster")
    templates = contents if is_whole else [configuration(*contents, name=f"{name}-config")]
    base = {"remediationAction": "inform", "policy-templates": [{"objectDefinition": t} for t in templates]}
    annotations = ({} if wave is None else {WAVE: wave}) | (annotations or {})
    return o.obj(API, "Policy", name, "hub", annotations, labels, spec=base | spec)


def dependency(name, kind="Policy", compliance="Compliant", **fields):
    api_version = f"{API}beta1" if kind == "PolicySet" else API
    return {"apiVersion": api_version, "kind": kind, "name": name, "compliance": compliance, **fields}


def policy_set(name, *members, **spec):
    return o.obj(f"{API}beta1", "PolicySet", name, "hub", spec={"policies": list(members), **spec})


def placement(name="all", labels=None, **spec):
    if labels is not None:
        spec["predicates"] = [{"requiredClusterSelector": {"labelSelector": {"matchLabels": labels}}}]
    return o.obj("cluster.open-cluster-management.io/v1beta1", "Placement", name, "hub", spec=spec)


def binding(to, *subjects, **fields):
    def reference(obj):
        group = obj["apiVersion"].partition("/")[0]
        return {"apiGroup": group, "kind": obj["kind"], "name": obj["metadata"]["name"]}

    name = "-".join(obj["metadata"]["name"] for obj in (to, *subjects))
    refs = {"placementRef": reference(to), "subjects": list(map(reference, subjects))}
    return o.obj(API, "PlacementBinding", name, "hub", **refs, **fields)


def placed(*policies, **labels):
    """With a Placement for the clusters that have these labels."""
    to = placement(policies[0]["metadata"]["name"], labels)
    return [*policies, to, binding(to, *policies)]


def cluster_instance(name, labels=None, **spec):
    base = {
        "clusterName": name,
        "extraLabels": {"ManagedCluster": labels or {}},
        "extraManifestsRefs": [{"name": f"{name}-ztp-apply"}],
    }
    api = "siteconfig.open-cluster-management.io/v1alpha1"
    return o.obj(api, "ClusterInstance", name, name, spec=base | spec)
