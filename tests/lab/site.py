"""One site's worth of state on a shared control plane: a namespace, a payload and the Jobs that ran."""

from pathlib import Path

from tests.lab import objects as o
from tests.lab.job import Job

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


class Site:
    def __init__(self, plane, account):
        self._plane, self._account, self.jobs = plane, account, []
        self.ns = o.unique("site")
        self.group = f"{self.ns}.example.com"  # for CRDs of its own
        self.mark = f"{self.ns}/ztp-post-provision"
        plane.api.create(o.namespace(self.ns))

    def payload(self, *objects, **texts):
        """One key per object, in order. Keyword arguments are keys with their raw text."""
        data = {f"object-{index:05}.yaml": o.to_yaml(obj) for index, obj in enumerate(objects)}
        self.store({"data": data | texts})

    def store(self, content):
        configmap = o.obj("v1", "ConfigMap", "ztp-post-provision", self.ns, **content)
        self._plane.api.delete(configmap)
        self._plane.api.create(configmap)

    def start(self, *arguments, account=None, via=None, command=None, **env):
        """Without the install gate, unless ZTP_GATE says otherwise. `via` is a proxy."""
        account = account or self._account
        kubeconfig = self._plane.kubeconfig(account.token, via and via.url)
        env = {"KUBECONFIG": kubeconfig, "CONFIGMAP_NAMESPACE": self.ns, "ZTP_GATE": "none"} | env
        self.jobs.append(
            Job(self._plane, account, env, arguments, **({"command": command} if command else {}))
        )
        return self.jobs[-1]

    def start_gated(self, *arguments, **options):
        return self.start(*arguments, ZTP_GATE=None, **options)

    def apply(self, *objects, **options):
        self.payload(*objects)
        return self.start(**options)

    def close(self):
        for job in self.jobs:
            job.kill()
