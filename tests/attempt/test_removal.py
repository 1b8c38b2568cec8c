"""ZTP_MANAGEMENT_STATE, and on-existing: delete."""

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults

REMOVED = {"ZTP_MANAGEMENT_STATE": "Removed"}
DELETE = {"ztp-apply/on-existing": "delete"}
WAVE = "ran.openshift.io/ztp-deploy-wave"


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
        job.reaches("BeingDeleted", "held")
        assert "example.com/hold" in job.rows["held"]["message"]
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
            job.reaches("BeingDeleted")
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

    def test_a_dry_run_calls_an_absent_object_absent(self, site, ns):
        job = site.apply(o.configmap("c", ns), ZTP_DRY_RUN="true", **REMOVED).exits(0)
        assert "(1 already absent)" in job.lines[-1]


def owned_by(obj, *owners):
    references = [
        {key: owner[key] for key in ("apiVersion", "kind")}
        | {k: owner["metadata"][k] for k in ("name", "uid")}
        for owner in owners
    ]
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": references}}


def annotated(obj, annotations):
    named = {key: value for key, value in obj["metadata"].items() if key in ("name", "namespace")}
    return obj | {"metadata": named | {"annotations": annotations}}


def deletions(job):
    return {name for verb, _, name in job.writes() if verb == "delete"}


class TestCollateral:
    def test_nothing_is_taken_along_that_the_payload_wants_to_stay(self, site, api, ns):
        mark = {"annotations": {"ztp-apply/created-by": site.mark}}

        def make(name, *owners, namespace=ns):
            return api.create(owned_by(o.configmap(name, namespace, **mark), *owners))

        def role(name):
            return api.create(o.obj(f"{o.RBAC}/v1", "ClusterRole", f"{ns}-{name}", **mark))

        home, far = (api.create(o.namespace(f"{ns}-{name}", **mark)) for name in ("home", "far"))
        crd, crd_owner = api.create(o.crd(site.group, **mark)), role("crd-owner")
        api.patch(crd, {"metadata": owned_by(o.crd(site.group), crd_owner)["metadata"]})
        head, one, both_a, both_b = map(make, ("head", "one-of-two", "both-a", "both-b"))
        stale = make("remade")
        api.delete(stale)
        costs = [
            (head, make("end", make("unlisted", make("unlisted-too", head)))),
            (home, make("tenant", namespace=home["metadata"]["name"])),
            (crd, widget := api.create(o.widget(site.group, "w", ns))),
            (crd_owner, widget),
            (both_a, shared := make("orphan-to-be", both_a, both_b)),
            (both_b, shared),
        ]
        harmless = [one, make("remade"), make("child", head)]
        staying = [make("has-another", one, make("other")), make("dangling", stale), far]
        staying += [make(f"crowd-{n}") for n in range(20)] + [o.configmap("absent", far["metadata"]["name"])]
        staying += {lost["metadata"]["name"]: lost for _, lost in costs}.values()
        job = site.apply(
            *(annotated(obj, DELETE) for obj in [*(going for going, _ in costs), *harmless]),
            *(annotated(obj, state("Unmanaged")) for obj in staying),
        ).exits(1)
        assert deletions(job) == {"one-of-two", "remade", "child"}
        for going, lost in costs:
            row = job.rows[going["metadata"]["name"]]
            assert (row["state"], row["reason"]) == ("Failed", "RemovalRefused")
            assert f"/{lost['metadata']['name']}," in row["message"]

    def test_a_project_is_guarded_as_a_namespace_is(self, site, api, ns):
        crd = api.create(o.crd("project.openshift.io", "Project", scope="Cluster"))
        project = o.obj("project.openshift.io/v1", "Project", ns)
        try:
            api.create(annotated(project, {"ztp-apply/created-by": site.mark}))
            assert site.apply(project, **REMOVED).exits(0).reasons == {ns: "RemovalNeedsAnnotation"}
            job = site.apply(annotated(project, state("Removed")), o.configmap("tenant", ns)).exits(1)
            assert job.said("RemovalRefused", f"ConfigMap {ns}/tenant")
            assert api.get(project)
        finally:
            api.delete(crd)

    def test_the_owner_of_a_namespace_without_the_annotation_stays(self, site, api, ns):
        site.apply(
            role := o.obj(f"{o.RBAC}/v1", "ClusterRole", f"{ns}-owner"), own := o.namespace(f"{ns}-own")
        ).exits(0)
        api.patch(own, owned_by(own, api.get(role)))
        job = site.start(**REMOVED).exits(1)
        assert (job.reasons[f"{ns}-owner"], job.writes()) == ("RemovalRefused", [])
        assert job.said(f"take along Namespace {ns}-own")

    def test_a_look_that_fails_does_not_mean_harmless(self, site, plane, api, proxy, ns):
        owner = api.create(o.configmap("owner", ns))
        kept = api.create(owned_by(o.configmap("kept", ns), owner))
        proxy.inject("GET .*/configmaps/kept", faults.plain(503, "unavailable"), times=3)
        site.payload(annotated(owner, DELETE), annotated(kept, state("Unmanaged")))
        job = site.start(via=proxy, account=plane.account([o.rule("", "configmaps", "*")])).exits(1)
        assert (job.reasons["owner"], deletions(job)) == ("RemovalRefused", set())


class TestDelete:
    def test_it_goes_in_its_own_wave_whoever_made_it(self, site, api, ns):
        held = api.create(o.configmap("theirs", ns, finalizers=["example.com/hold"]))
        job = site.apply(
            o.configmap("later", ns, annotations={WAVE: "3"}),
            o.configmap("theirs", ns, annotations=DELETE | {WAVE: "2"}),
            o.configmap("absent", ns, annotations=DELETE | {WAVE: "2"}),
            o.widget(site.group, "no-kind", ns, annotations=DELETE | {WAVE: "2"}),
            o.configmap("earlier", ns, annotations={WAVE: "1"}),
            ZTP_WAVES="true",
        )
        job.reaches("BeingDeleted", "theirs")
        assert "example.com/hold" in job.rows["theirs"]["message"]
        assert [name for _, _, name in job.writes()] == ["earlier", "theirs"]
        api.patch(held, {"metadata": {"finalizers": None}})
        assert job.exits(0).reasons == {
            **dict.fromkeys(["earlier", "later"], "Created"),
            **dict.fromkeys(["absent", "no-kind"], "AlreadyAbsent"),
            "theirs": "Deleted",
        }

    def test_one_that_is_made_again_at_once_is_not_gone(self, site, api, proxy, ns):
        def delete_and_remake(proxy, request):
            with proxy.upstream(request) as (response, headers):
                api.create(o.configmap("c", ns))
                request.reply(response.status, response.read(), headers)

        api.create(o.configmap("c", ns))
        proxy.inject("^DELETE", delete_and_remake)
        site.apply(o.configmap("c", ns, annotations=DELETE), via=proxy).exits(0)
        assert not api.get(o.configmap("c", ns))

    def test_a_namespace_stays_for_what_is_about_to_be_created_in_it(self, site, api):
        name = api.create(o.namespace(o.unique("home")))["metadata"]["name"]
        job = site.apply(o.namespace(name, annotations=DELETE), o.configmap("new", name)).exits(1)
        assert job.reasons == {name: "RemovalRefused", "new": "Created"}

    @pytest.mark.parametrize("ttl", [0, 3600])
    def test_a_namespace_goes_once_the_job_in_it_has_ended(self, site, plane, api, ttl):
        home = o.unique("home")
        task = o.batch_job("task", home, {"completions": 0, "ttlSecondsAfterFinished": ttl})
        job = site.apply(
            o.namespace(home), task, o.namespace(home, annotations=DELETE | {WAVE: "1"}), ZTP_WAVES="true"
        )
        assert not deletions(job.reaches("NotReady", home))
        with plane.controllers("job-controller", "ttl-after-finished-controller", "namespace-controller"):
            job.exits(0)
        assert not api.get(o.namespace(home))
        assert site.start(ZTP_WAVES="true").exits(0).writes() == []
