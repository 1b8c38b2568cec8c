"""Management state, the version gate, owners and the dry run."""

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.waiting import eventually

REMOVED = {"ZTP_MANAGEMENT_STATE": "Removed"}


def state(value):
    return {"ztp-apply/management-state": value}


def for_versions(text):
    return {"ztp-apply/cluster-version": text}


class TestRemoval:
    def test_only_marked_objects_of_the_payload_go_in_reverse_order(self, site, api, ns):
        own = [o.configmap(name, ns) for name in ("first", "second", "third")]
        unnamed, kept = o.configmap("unnamed", ns), o.configmap("kept", ns, annotations=state("Unmanaged"))
        site.apply(*own, unnamed, o.configmap("kept", ns)).exits(0)
        unmarked = api.create(o.configmap("unmarked", ns))
        foreign = api.create(
            o.configmap("foreign", ns, annotations={"ztp-apply/created-by": "other/payload"})
        )
        job = site.apply(
            *own,
            kept,
            unmarked,
            foreign,
            o.configmap("absent", ns),
            o.widget(site.group, "no-kind", ns),
            **REMOVED,
        )
        assert job.exits(0).writes() == [
            ("delete", "configmaps", name) for name in ("third", "second", "first")
        ]
        assert job.reasons == {
            **dict.fromkeys(["first", "second", "third"], "Deleted"),
            **dict.fromkeys(["unmarked", "foreign"], "NotCreatedHere"),
            **dict.fromkeys(["absent", "no-kind"], "AlreadyAbsent"),
            "kept": "Unmanaged",
        }
        assert all(map(api.get, (unnamed, kept, unmarked, foreign)))

    def test_unmanaged_touches_nothing(self, site, ns):
        job = site.apply(
            o.configmap("c", ns), o.widget(site.group, "w", ns), ZTP_MANAGEMENT_STATE="Unmanaged"
        ).exits(0)
        assert (set(job.states.values()), job.writes()) == ({"Skipped"}, [])

    def test_it_waits_for_a_finalizer_and_never_touches_it(self, site, api, ns):
        site.apply(held := o.configmap("held", ns, finalizers=["example.com/hold"])).exits(0)
        job = site.start(**REMOVED)
        job.says("BeingDeleted", "example.com/hold")
        api.patch(held, {"metadata": {"finalizers": None}})
        assert job.exits(0).writes() == [("delete", "configmaps", "held")]

    def test_namespaces_and_crds_go_only_by_their_own_annotation_and_last(self, site, plane, api):
        own = o.unique("own")
        widget = o.widget(site.group, "w", own, finalizers=["example.com/hold"])
        site.apply(widget, o.namespace(own), o.crd(site.group)).exits(0)
        job = site.apply(o.namespace(own), o.crd(site.group), **REMOVED).exits(0)
        assert set(job.reasons.values()) == {"RemovalNeedsAnnotation"}
        removed = {"annotations": state("Removed")}
        with plane.controllers("namespace-controller"):
            job = site.apply(widget, o.namespace(own, **removed), o.crd(site.group, **removed), **REMOVED)
            job.says("BeingDeleted")
            assert job.writes() == [("delete", "widgets", "w")]
            api.patch(widget, {"metadata": {"finalizers": None}})
            job.exits(0)
        assert [resource for _, resource, _ in job.writes()] == [
            "widgets",
            "customresourcedefinitions",
            "namespaces",
        ]
        assert not api.get(o.namespace(own))

    def test_waves_are_removed_last_to_first(self, site, ns):
        waves = [
            o.configmap(f"wave-{n}", ns, annotations={"ran.openshift.io/ztp-deploy-wave": str(n)})
            for n in (2, 10, 1)
        ]
        site.apply(*waves).exits(0)
        job = site.start(ZTP_WAVES="true", **REMOVED).exits(0)
        assert [name for _, _, name in job.writes()] == ["wave-10", "wave-2", "wave-1"]

    def test_an_object_replaced_after_the_look_is_spared(self, site, api, proxy, ns):
        def replace_it_first(proxy, request):
            api.delete(settings)
            api.create(settings)
            faults.relay(proxy, request)

        site.apply(settings := o.configmap("c", ns)).exits(0)
        proxy.inject("^DELETE", replace_it_first)
        assert site.start(via=proxy, **REMOVED).exits(0).reasons == {"c": "NotCreatedHere"}
        assert api.get(settings)

    def test_a_discovery_error_does_not_mean_gone(self, site, api, proxy, ns):
        site.apply(o.crd(site.group), widget := o.widget(site.group, "w", ns)).exits(0)
        broken = proxy.inject(f"GET /apis/{site.group}", faults.plain(503, "unavailable"), times=4)
        assert site.apply(widget, via=proxy, **REMOVED).exits(0).reasons == {"w": "Deleted"}
        assert len(broken.hits) == 4

    def test_a_version_that_is_no_longer_served_does_not_mean_gone(self, site, api, ns):
        site.apply(o.crd(site.group), widget := o.widget(site.group, "w", ns)).exits(0)
        assert site.apply(widget | {"apiVersion": f"{site.group}/v1beta1"}, **REMOVED).exits(0).reasons == {
            "w": "Deleted"
        }
        assert not api.get(widget)


class TestVersionGate:
    def test_the_variant_for_this_version_is_created(self, site, api, install, ns):
        install.begin("4.19.0-rc.2")
        job = site.apply(
            o.configmap("tuning", ns, data={"for": "old"}, annotations=for_versions(">=4.16 <4.19")),
            o.configmap("tuning", ns, data={"for": "new"}, annotations=for_versions(">=4.19")),
            o.widget(site.group, "kind-of-the-future", ns, annotations=for_versions(">=5")),
        ).exits(0)
        assert api.get(o.configmap("tuning", ns))["data"] == {"for": "new"}
        assert sorted(row["state"] for row in job.status["objects"]) == ["Created", "Skipped", "Skipped"]

    def test_a_cluster_version_without_a_version_is_waited_for(self, site, install, ns):
        install.create_cluster_version()
        job = site.apply(o.configmap("c", ns, annotations=for_versions(">=4.16")))
        job.says("VersionUnknown")
        install.begin()
        assert job.exits(0).states == {"c": "Created"}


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
        job = site.start(**REMOVED).exits(0)
        assert (job.reasons[name], job.writes()) == ("RemovalNeedsAnnotation", [])

    def test_an_owner_in_a_later_wave_fails_at_once(self, site, ns):
        owner = o.configmap("owner", ns, annotations={"ran.openshift.io/ztp-deploy-wave": "1"})
        job = site.apply(o.configmap("c", ns), owner, ZTP_OWNER=f"v1/ConfigMap/{ns}/owner", ZTP_WAVES="true")
        assert job.exits(1).said("OwnerMissing", "later wave 1")

    def test_a_cluster_scoped_owner_owns_anything_once_it_exists(self, site, api, ns):
        payload = o.configmap("c", ns), o.namespace(o.unique("own")), o.crd(site.group, scope="Cluster")
        job = site.apply(*payload, ZTP_OWNER=f"{site.group}/v1/Widget/boss")
        job.says("OwnerMissing", "Widget boss")
        uid = api.create(o.widget(site.group, "boss", None))["metadata"]["uid"]
        job.exits(0)
        assert [api.get(obj)["metadata"]["ownerReferences"][0]["uid"] for obj in payload[:2]] == [uid, uid]


class TestDryRun:
    def test_it_tells_what_would_happen_and_writes_nothing(self, site, api, ns):
        site.apply(o.configmap("doomed", ns), o.crd(site.group), ZTP_STATUS_CONFIGMAP="").exits(0)
        same, _, _ = (api.create(o.configmap(name, ns)) for name in ("same", "differs", "merged"))
        merge = {"annotations": {"ztp-apply/on-existing": "merge"}}
        site.payload(
            same,
            o.workload("Deployment", "new", ns),
            o.configmap("differs", ns, data={"key": "new"}),
            o.configmap("merged", ns, data={"added": "1"}, **merge),
            o.configmap("doomed", ns, annotations=state("Removed")),
            o.configmap("homeless", "never-there"),
            o.widget("never.example.com", "kindless", ns),
            o.crd(site.group, schema=o.spec_schema({}), **merge),
        )
        job = site.start_gated("--dry-run", ZTP_WAIT="ready", END_CONDITION_EXTENSION_TIME="1h").exits(0)
        for line in (
            "same: unchanged",
            "new: would create",
            "differs: differs, FieldsDiffer: left as it is, though it differs in data.key",
            "merged: would merge: it differs in data.added",
            "doomed: would delete",
            "homeless: skipped, CannotCheckYet: cannot check yet",
            "kindless: skipped, CannotCheckYet: cannot check yet",
            f"widgets.{site.group}: skipped, CannotCheckYet: cannot check yet",
        ):
            assert job.said(line), job.log
        assert (job.writes(), job.result, job.requests("watch")) == ([], None, [])
        assert api.get(o.configmap("doomed", ns))

    @pytest.mark.parametrize("name", ["Invalid", "differs"])
    def test_it_exits_1_for_what_would_fail(self, site, api, ns, name):
        api.create(o.configmap("differs", ns, data={}))
        assert (
            site.apply(o.configmap(name, ns), ZTP_DRY_RUN="true", ZTP_ON_EXISTING="fail")
            .exits(1)
            .said(f"{name}: failed")
        )

    def test_it_does_not_wait_for_the_configmap(self, site):
        assert "does not exist" in site.start("--dry-run").exits(1).lines[-1]
