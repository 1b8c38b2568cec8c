"""Small manifests for the lab and the tests."""

import itertools
import re
import secrets

import yaml

OPEN_SCHEMA = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
RBAC = "rbac.authorization.k8s.io"
# Names are counted, as random ones of this length sometimes collide within one run of the suite.
_NUMBERS = itertools.count(secrets.randbelow(0x800000))


def unique(prefix):
    return f"{prefix}-{next(_NUMBERS):06x}"


def obj(api_version, kind, name, namespace=None, annotations=None, labels=None, finalizers=None, **fields):
    metadata = {
        "namespace": namespace,
        "annotations": annotations,
        "labels": labels,
        "finalizers": finalizers,
    }
    metadata = {"name": name} | {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name, **extra):
    return obj("v1", "Namespace", name, **extra)


def configmap(name, namespace, **extra):
    return obj("v1", "ConfigMap", name, namespace, **({"data": {"key": "value"}} | extra))


def crd(group, kind="Widget", versions=("v1",), scope="Namespaced", schema=OPEN_SCHEMA, **extra):
    plural = kind.lower().removesuffix("y") + ("ies" if kind.endswith("y") else "s")
    served = {"served": True, "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
    spec = {
        "group": group,
        "names": {"kind": kind, "plural": plural},
        "scope": scope,
        "versions": [{"name": name, "storage": name == versions[0], **served} for name in versions],
    }
    return obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec, **extra)


def spec_schema(properties, **extra):
    return {"type": "object", "properties": {"spec": {"type": "object", "properties": properties, **extra}}}


def widget(group, name, namespace, **extra):
    return obj(f"{group}/v1", "Widget", name, namespace, **({"spec": {"size": 1}} | extra))


def pod_template(name, **spec):
    containers = [{"name": "main", "image": "example.com/app:1"}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers} | spec}


def workload(kind, name, namespace, spec=None, **extra):
    base = {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name)}
    return obj("apps/v1", kind, name, namespace, spec=base | (spec or {}), **extra)


def batch_job(name, namespace, spec=None, **extra):
    base = {"template": pod_template(name, restartPolicy="Never")}
    return obj("batch/v1", "Job", name, namespace, spec=base | (spec or {}), **extra)


def operator_group(namespace, name="group"):
    return obj(
        "operators.coreos.com/v1", "OperatorGroup", name, namespace, spec={"targetNamespaces": [namespace]}
    )


def subscription(package, namespace, approval="Automatic", source="lab", **extra):
    spec = {
        "name": package,
        "channel": "stable",
        "source": source,
        "sourceNamespace": "openshift-marketplace",
    }
    spec["installPlanApproval"] = approval
    return obj("operators.coreos.com/v1alpha1", "Subscription", package, namespace, spec=spec, **extra)


def catalog_source(name, state="READY", namespace="openshift-marketplace"):
    status = {"connectionState": {"lastObservedState": state}}
    spec = {"sourceType": "grpc", "address": "catalog.example.com:50051"}
    return obj("operators.coreos.com/v1alpha1", "CatalogSource", name, namespace, spec=spec, status=status)


def rule(groups, resources, verbs):
    return {"apiGroups": groups.split(","), "resources": resources.split(), "verbs": verbs.split()}


class _Dumper(yaml.CSafeDumper):
    """It also quotes the texts that only kubectl takes for a number or a boolean, such as 1e3 or y."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"[yYnN]$"), "yYnN")
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d*\.?\d+([eE][-+]?\d+)?|0o[0-7]+)$"), "-+.0123456789"
)


def to_yaml(*objects):
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False)


def from_yaml(text):
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]
