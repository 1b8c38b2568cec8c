"""ZTP_MANAGEMENT_STATE."""

from tests.lab import objects as o
from tests.lab import proxy as faults

REMOVED = {"ZTP_MANAGEMENT_STATE": "Removed"}


def state(value):
    return {"ztp-apply/management-state": value}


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
