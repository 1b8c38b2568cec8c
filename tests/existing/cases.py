"""Builders for a live object, a manifest for it, and what a merge must make of the two."""

from typing import NamedTuple

from tests.lab import objects as o

MERGE = {"ZTP_ON_EXISTING": "merge", "ZTP_REJECT_TIMEOUT": "1ms"}
ROLE_REF = {"apiGroup": o.RBAC, "kind": "Role", "name": "r"}


class Case(NamedTuple):
    live: dict
    fields: dict  # the manifest's
    changes: object = None  # what the merge must do to the live object, and no more

    @property
    def name(self):
        return self.live["metadata"]["name"]

    @property
    def manifest(self):
        metadata = {
            key: value for key, value in self.live["metadata"].items() if key in ("name", "namespace")
        }
        frame = {key: self.live[key] for key in ("apiVersion", "kind")}
        return frame | self.fields | {"metadata": metadata | self.fields.get("metadata", {})}


def deployment(name, ns, strategy=None, **pod):
    return o.workload("Deployment", name, ns, {"template": o.pod_template(name, **pod), "strategy": strategy})


def in_pod(**pod):
    return {"spec": {"template": {"spec": pod}}}


def main(**fields):
    return [{"name": "main", "image": "app:1"} | fields]


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def annotated(**instructions):
    return {
        "metadata": {"annotations": {f"ztp-apply/{k.replace('_', '-')}": v for k, v in instructions.items()}}
    }


def binding(name, ns, *users):
    subjects = [{"kind": "User", "name": user} for user in users]
    return o.obj(f"{o.RBAC}/v1", "RoleBinding", name, ns, roleRef=ROLE_REF, subjects=subjects)


def content(live):
    kept = {key: live["metadata"].get(key) for key in ("uid", "labels", "annotations")}
    return live | {"metadata": kept, "status": None}


def assert_merges(site, api, cases, **env):
    before = {case.name: api.create(case.live) for case in cases}
    job = site.apply(*(case.manifest for case in cases), **MERGE | env).exits(0)
    assert job.states == {case.name: "Merged" if case.changes else "Unchanged" for case in cases}
    for case in cases:
        if case.changes:
            case.changes(before[case.name])
        assert content(api.get(case.live)) == content(before[case.name])
    rerun = site.start(**MERGE | env).exits(0)
    assert set(rerun.states.values()) == {"Unchanged"}
    assert not rerun.requests("update")
    return rerun
