"""A real admission webhook, which the API server calls on loopback."""

import base64
import json

from tests.lab import objects as o
from tests.lab.server import LoopbackServer
from tests.lab.waiting import eventually


class Webhook(LoopbackServer):
    def __init__(self, plane):
        super().__init__(plane.certificates)
        self._api = plane.api
        self.name = f"{o.unique('webhook')}.example.com"
        self.judge = lambda obj: None  # None allows; else the status of the denial
        self.reviewed = []

    def serve(self, request):
        review = json.loads(request.body)["request"]
        name = review["object"]["metadata"]["name"]
        self.reviewed.append(name)
        denial = None if name == "probe" else self.judge(review["object"])
        response = {"uid": review["uid"], "allowed": not denial, "status": denial}
        answer = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        request.reply(200, json.dumps(answer).encode())

    def definition(self, group, resource, namespace):
        """For one namespace only, so that other tests never meet it."""
        rule = {
            "apiGroups": [group],
            "apiVersions": ["*"],
            "resources": [resource],
            "operations": ["CREATE", "UPDATE"],
        }
        return {
            "name": self.name,
            "clientConfig": {
                "url": self.url,
                "caBundle": base64.b64encode(self.certificates.ca.read_bytes()).decode(),
            },
            "rules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }

    def guard(self, example):
        """Registers for the example's kind and namespace, and returns once the server is calling it."""
        namespace = example["metadata"]["namespace"]
        path = self._api.collection(example["apiVersion"], example["kind"], namespace)
        definition = self.definition(
            example["apiVersion"].rpartition("/")[0], path.rpartition("/")[2], namespace
        )
        kind = "ValidatingWebhookConfiguration"
        self._api.create(o.obj("admissionregistration.k8s.io/v1", kind, self.name, webhooks=[definition]))
        probe = example | {"metadata": {"name": "probe"}}
        eventually(
            lambda: self._api.request("POST", f"{path}?dryRun=All", probe) and "probe" in self.reviewed
        )
        self.reviewed.clear()


class Converter(LoopbackServer):
    """A conversion webhook that only relabels. Its `result` is Success, Failure, or None for a 503."""

    def __init__(self, plane):
        super().__init__(plane.certificates)
        self.result = None

    def serve(self, request):
        if not self.result:
            request.reply(503, b"starting")
            return
        review = json.loads(request.body)
        asked = review.pop("request")
        converted = [obj | {"apiVersion": asked["desiredAPIVersion"]} for obj in asked["objects"]]
        response = {"uid": asked["uid"], "convertedObjects": converted, "result": {"status": self.result}}
        request.reply(200, json.dumps(review | {"response": response}).encode())
