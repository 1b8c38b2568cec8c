"""The stand-in OLM's packages, and the objects that it makes of them."""

import json
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.lab import objects as o

V1ALPHA1 = "operators.coreos.com/v1alpha1"
PACKAGES = "packages.operators.coreos.com/v1"


def _released():
    event = threading.Event()
    event.set()
    return event


@dataclass
class Package:
    name: str
    crds: list
    delay: float = 0  # from the Subscription's first sight to its CRDs
    webhook: dict | None = None  # a webhook of a ValidatingWebhookConfiguration
    may_register: threading.Event = field(default_factory=_released)
    may_succeed: threading.Event = field(default_factory=_released)
    versions: tuple = ("1.0.0",)  # each replaces the one before
    requires: tuple = ()  # the names of other packages
    channels: dict = field(default_factory=dict)  # versions by channel; if empty, any channel has them all
    failing: tuple = ()  # the versions whose CSV fails

    def bundles_in(self, channel):
        """Return the bundles of a channel, oldest first."""
        versions = self.channels.get(channel, ()) if self.channels else self.versions
        return [Bundle(self, version) for version in versions]

    def manifest(self, catalog, channel):
        """Return the PackageManifest of this package in a catalog. `channel` is one that is asked for."""
        channels = [self._channel_status(name) for name in self.channels or [channel]]
        namespace, name = catalog
        status = {"defaultChannel": channels[0]["name"], "channels": channels}
        labels = {"catalog": name, "catalog-namespace": namespace}
        return o.obj(PACKAGES, "PackageManifest", self.name, namespace, labels=labels, status=status)

    def _channel_status(self, name):
        bundles = self.bundles_in(name)
        head = bundles[-1]
        return {
            "name": name,
            "currentCSV": head.name,
            "currentCSVDesc": {
                "customresourcedefinitions": head.csv("")["spec"]["customresourcedefinitions"]
            },
            "entries": [{"name": bundle.name, "version": bundle.version} for bundle in reversed(bundles)],
        }

    @property
    def bundles(self):
        return [Bundle(self, version) for version in self.versions]

    @property
    def csv_name(self):
        return self.bundles[-1].name


class Bundle(NamedTuple):
    package: Package
    version: str

    @property
    def name(self):
        return f"{self.package.name}.v{self.version}"

    @property
    def replaces(self):
        """Return the bundle that this one replaces, or None for the first."""
        index = self.package.versions.index(self.version)
        return self.package.bundles[index - 1] if index else None

    def csv(self, namespace):
        package = self.package
        owned = [
            {
                "name": crd["metadata"]["name"],
                "kind": crd["spec"]["names"]["kind"],
                "version": version["name"],
            }
            for crd in package.crds
            for version in crd["spec"]["versions"]
        ]
        spec = {
            "displayName": package.name,
            "install": {"strategy": "deployment"},
            "version": self.version,
            "customresourcedefinitions": {"owned": owned},
        }
        webhook = package.webhook
        if webhook:
            definition = {"type": "ValidatingAdmissionWebhook", "generateName": webhook["name"]}
            shared = ("rules", "failurePolicy")
            definition |= {key: webhook[key] for key in shared if key in webhook}
            spec["webhookdefinitions"] = [
                definition | {"admissionReviewVersions": ["v1"], "sideEffects": "None"}
            ]
        properties = {"properties": [{"type": "olm.package", "value": {"packageName": package.name}}]}
        annotations = {"operatorframework.io/properties": json.dumps(properties)}
        return o.obj(V1ALPHA1, "ClusterServiceVersion", self.name, namespace, annotations, spec=spec)

    def webhook_configuration(self, namespace):
        webhook = self.package.webhook
        labels = {
            "olm.owner": self.name,
            "olm.owner.namespace": namespace,
            "olm.webhook-description-generate-name": webhook["name"],
        }
        kind = "ValidatingWebhookConfiguration"
        return o.obj(
            "admissionregistration.k8s.io/v1", kind, webhook["name"], labels=labels, webhooks=[webhook]
        )

    def steps(self):
        yield self._step("operators.coreos.com/v1alpha1", "ClusterServiceVersion", self.name)
        for crd in self.package.crds:
            yield self._step(crd["apiVersion"], crd["kind"], crd["metadata"]["name"])

    def subscription_step(self, namespace):
        """Return the step by which OLM subscribes to a dependency."""
        subscription = o.subscription(self.package.name, namespace)
        subscription["metadata"]["name"] = name = f"{self.package.name}-stable-lab-openshift-marketplace"
        subscription["spec"]["startingCSV"] = self.name
        return self._step(V1ALPHA1, "Subscription", name, manifest=json.dumps(subscription))

    def _step(self, api_version, kind, name, **extra):
        group, version = api_version.split("/")
        resource = {"group": group, "version": version, "kind": kind, "name": name, **extra}
        source = {"sourceName": "lab", "sourceNamespace": "openshift-marketplace"}
        return {"resolving": self.name, "status": "Unknown", "resource": resource | source}
