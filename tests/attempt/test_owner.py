"""ZTP_OWNER and declared owners."""

import pytest

from tests.lab import objects as o
from tests.lab.proxy import refuse
from tests.lab.waiting import eventually

REMOVED = {"ZTP_MANAGEMENT_STATE": "Removed"}


class TestOwner:
    def test_what_is_created_goes_with_its_owner(self, site, plane, api, ns):
        other = api.create(o.configmap("other", ns))
        declared = {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": other["metadata"]["uid"]}
        shared = o.configmap("shared", ns)
        shared["metadata"]["ownerReferences"] = [declared]
        owned, owner = o.configmap("owned", ns), o.configmap("owner", ns)
        outsiders = [o.configmap(ns, "default"), o.namespace(o.unique("outside"))]
        job = site.apply(owned, shared, other, *outsiders, owner, ZTP_OWNER=f"v1/ConfigMap/{ns}/owner").exits(
            0
        )

        assert [ref["name"] for ref in api.get(shared)["metadata"]["ownerReferences"]] == ["other", "owner"]
        assert not any("ownerReferences" in api.get(obj)["metadata"] for obj in (other, owner, *outsiders))
        assert len(job.said("WARNING", "no owner reference")) == 2
        with plane.controllers("garbage-collector-controller"):
            api.delete(owner)
            eventually(lambda: not api.get(owned))
        assert all(map(api.get, (shared, *outsiders)))

    def test_removal_spares_an_owner_that_would_take_a_kept_namespace_with_it(self, site, api):
        owner = o.obj(f"{o.RBAC}/v1", "ClusterRole", o.unique("owner"))
        name = owner["metadata"]["name"]
        site.apply(owner, o.namespace(o.unique("own")), ZTP_OWNER=f"{o.RBAC}/v1/ClusterRole/{name}").exits(0)
        job = site.start(**REMOVED).exits(1)
        assert (job.reasons[name], job.writes()) == ("RemovalRefused", [])

    def test_an_owner_in_a_later_wave_fails_at_once(self, site, ns):
        owner = o.configmap("owner", ns, annotations={"ran.openshift.io/ztp-deploy-wave": "1"})
        job = site.apply(o.configmap("c", ns), owner, ZTP_OWNER=f"v1/ConfigMap/{ns}/owner", ZTP_WAVES="true")
        assert job.exits(1).said("OwnerMissing", "later wave 1")

    def test_a_cluster_scoped_owner_owns_anything_once_it_exists(self, site, api, ns):
        payload = o.configmap("c", ns), o.namespace(o.unique("own")), o.crd(site.group, scope="Cluster")
        job = site.apply(*payload, ZTP_OWNER=f"{site.group}/v1/Widget/boss")
        job.logs("OwnerMissing", naming="Widget boss")
        uid = api.create(o.widget(site.group, "boss", None))["metadata"]["uid"]
        job.exits(0)
        assert [api.get(obj)["metadata"]["ownerReferences"][0]["uid"] for obj in payload[:2]] == [uid, uid]

    def test_a_reference_that_the_collector_cannot_resolve_is_no_reason_to_wait(self, site, api, ns):
        api.create(o.configmap("owner", ns))
        reference = {"apiVersion": "apps/v1beta2", "kind": "Deployment", "name": "old", "uid": "long-ago"}
        api.create(
            o.configmap("c", ns)
            | {"metadata": {"name": "c", "namespace": ns, "ownerReferences": [reference]}}
        )
        job = site.apply(o.configmap("c", ns), ZTP_OWNER=f"v1/ConfigMap/{ns}/owner").exits(0)
        assert job.states == {"c": "Unchanged"}

    def test_an_export_is_compared_only_once_its_owners_uid_is_known(self, site, proxy, ns):
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "of-another-cluster"}
        dependent = o.configmap("c", ns)
        dependent["metadata"]["ownerReferences"] = [reference]
        site.apply(o.configmap("owner", ns), dependent).exits(0)
        proxy.inject("GET .*/configmaps/owner", refuse(500, "InternalError", "etcd is away"))
        assert site.apply(dependent, via=proxy).exits(0).states == {"c": "Unchanged"}

    @pytest.mark.parametrize(("is_recreated", "state"), [(False, "Unchanged"), (True, "Differs")])
    def test_the_uid_of_a_missing_owner_is_no_difference(self, site, api, ns, is_recreated, state):
        first, second, third = owners = [o.configmap(name, ns) for name in ("first", "second", "third")]
        dependent = o.configmap("c", ns)
        dependent["metadata"]["ownerReferences"] = [
            {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": f"exported-{name}"}
            for name in ("first", "second", "third")
        ]
        site.apply(*owners, dependent).exits(0)
        api.delete(first)
        if is_recreated:
            api.delete(second)
            api.create(second)
        assert site.apply(third, dependent).exits(0).states["c"] == state
