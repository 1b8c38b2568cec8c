"""The lab's own administrator client. It shares no code with the product that it checks."""

import json
import threading
from contextlib import suppress
from urllib.parse import quote

import urllib3

from tests.lab.waiting import eventually


class ApiError(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text[:600]}")
        self.status = status


class Api:
    """Objects are addressed by example: any dict with apiVersion, kind and metadata."""

    def __init__(self, server, certificates, token):
        self._server, self._headers = server, {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.PoolManager(ssl_context=certificates.client_context(), maxsize=16, retries=False)
        self._resources = {}

    def request(self, method, path, body=None, content_type="application/json"):
        headers = self._headers | {"Content-Type": content_type}
        data = None if body is None else json.dumps(body)
        reply = self._pool.request(method, self._server + path, body=data, headers=headers, timeout=60)
        if reply.status >= 300:
            raise ApiError(reply.status, reply.data.decode())
        return json.loads(reply.data) if reply.data.startswith(b"{") else reply.data.decode()

    def serves(self, api_version, kind):
        try:
            found = self.request("GET", _prefix(api_version))["resources"]
        except ApiError:
            return False
        resources = {(api_version, r["kind"]): r for r in found if "/" not in r["name"]}
        self._resources |= resources
        return (api_version, kind) in resources

    def collection(self, api_version, kind, namespace=None):
        if (api_version, kind) not in self._resources and not self.serves(api_version, kind):
            raise ApiError(404, f"no {kind} in {api_version}")
        resource = self._resources[api_version, kind]
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{_prefix(api_version)}{scope}/{resource['name']}"

    def path(self, obj):
        return f"{self._collection_of(obj)}/{quote(obj['metadata']['name'], safe='')}"

    def get(self, obj):
        try:
            return self.request("GET", self.path(obj))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, api_version, kind, namespace=None, query=""):
        found = self.request("GET", f"{self.collection(api_version, kind, namespace)}?{query}")["items"]
        return [{"apiVersion": api_version, "kind": kind} | item for item in found]

    def create(self, obj):
        """Also sets the object's status, and waits until a CRD is served."""
        if "." in obj["apiVersion"] and not obj["apiVersion"].partition("/")[0].endswith(".k8s.io"):
            # A POST to a new CRD would be held for 2 s.
            path = f"{self.path(obj)}?fieldManager=lab"
            created = self.request("PATCH", path, obj, "application/apply-patch+yaml")
        else:
            created = self.request("POST", self._collection_of(obj), obj)
        if obj["kind"] == "CustomResourceDefinition":
            spec = obj["spec"]
            for version in (v["name"] for v in spec["versions"] if v["served"]):
                served = f"{spec['group']}/{version}", spec["names"]["kind"]
                eventually(lambda served=served: self.serves(*served), "discovery")
        elif obj.get("status"):
            created = self.set_status(obj, obj["status"])
        return created

    def ensure(self, obj):
        return self.get(obj) or self.create(obj)

    def patch(self, obj, patch, subresource=""):
        return self.request("PATCH", self.path(obj) + subresource, patch, "application/merge-patch+json")

    def set_status(self, obj, status):
        return self.patch(obj, {"status": status}, "/status")

    def delete(self, obj):
        try:
            self.request("DELETE", self.path(obj), {"propagationPolicy": "Background"})
        except ApiError as error:
            if error.status != 404:
                raise

    def follow(self, path, on_event, stopped):
        """Calls `on_event` from a thread of its own, across server restarts, until `stopped` is set."""

        def watch():
            pool = urllib3.PoolManager(**self._pool.connection_pool_kw)
            while not stopped.is_set():
                with suppress(urllib3.exceptions.HTTPError, OSError, ValueError):
                    url = f"{self._server}{path}?watch=true&resourceVersion=0&timeoutSeconds=10"
                    for line in pool.request("GET", url, headers=self._headers, preload_content=False):
                        if not stopped.is_set():
                            on_event(json.loads(line))
                stopped.wait(0.05)

        threading.Thread(target=watch, daemon=True).start()

    def _collection_of(self, obj):
        return self.collection(obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"))


def _prefix(api_version):
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
