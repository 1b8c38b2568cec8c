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
