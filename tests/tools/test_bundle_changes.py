"""How `bundle` says what a run changes: each change once, with no value."""

from pathlib import Path

import pytest

from tests.lab import objects as o
from tests.lab.demo import IMAGE
from tests.tools.bundles import Repository, bundle
from tests.tools.policies import cluster_instance, placed, policy

SITES = [f"du-{number}" for number in range(1, 8)]
ALL = "(7 sites: du-1, du-2, du-3, du-4, du-5 and 2 more)"
VLAN = '{{hub fromConfigMap "" "values" .ManagedClusterName hub}}'


def hub_input(mtu="1500", name="network", **vlans):
    values = o.configmap(
        "values", "hub", data={site: vlans.get(site.replace("-", ""), "1") for site in SITES}
    )
    return [values, *placed(policy(o.configmap(name, "default", data={"vlan": VLAN, "mtu": mtu})))]


def said(ran):
    assert ran.code == 0, ran.stderr
    return ran.stdout.decode().splitlines()


@pytest.fixture
def repository(tmp_path):
    made = Repository(tmp_path).write(hub_input(), [cluster_instance(name) for name in SITES])
    assert said(made.each_site()) == [f"add the bundle {ALL}"]
    return made


def test_one_sites_change_does_not_hide_in_that_of_all_even_in_one_object(repository):
    assert said(repository.write(hub_input(mtu="9000", du3="2")).each_site()) == [
        f"change ConfigMap default/network: data.mtu {ALL}",
        "change ConfigMap default/network: data.vlan (site du-3)",
    ]
    assert said(repository.each_site()) == []


def test_a_new_image_is_one_line(repository):
    assert said(repository.each_site("--image", IMAGE[:-4] + "1234")) == [
        f"change Job ztp-profile/ztp-apply: spec.template.spec.containers[name=ztp-apply].image {ALL}"
    ]


def test_objects_that_are_named_after_their_sites_share_a_line(repository):
    name = "{{hub .ManagedClusterName hub}}-network"
    assert said(repository.write(hub_input(name=name)).each_site("--feedback")) == [
        f"add ConfigMap default/SITE-network {ALL}",
        f"add ManifestWork SITE/ztp-apply-status {ALL}",
        f"remove ConfigMap default/network {ALL}",
    ]
    assert said(repository.write(hub_input(name=name, du2="2")).each_site("--feedback")) == [
        "change ConfigMap default/du-2-network: data.vlan (site du-2)"
    ]


@pytest.mark.parametrize(
    ("tail", "words"),
    [
        ("<<<<<<< HEAD\n", "all of it, as the old one cannot be read"),
        ("# mine\n", "only its order, layout or comments"),
    ],
)
def test_a_bundle_that_was_edited_is_replaced(repository, tail, words):
    path = repository.out / "du-1.yaml"
    whole = path.read_text()
    path.write_text(whole + tail)
    assert (said(repository.each_site()), path.read_text()) == (
        [f"change the bundle: {words} (site du-1)"],
        whole,
    )


def test_a_bundle_of_an_earlier_release_is_recognised_and_compared(tmp_path):
    repository = Repository(tmp_path).write(placed(policy(o.namespace("new"))), [cluster_instance("du-1")])
    repository.out.mkdir()
    heading = "# du-1.yaml: written by ztp-apply bundle, which replaces or removes it on its next run.\n"
    released = Path(__file__).with_name("bundle-406429e.yaml").read_text()
    (repository.out / "du-1.yaml").write_text(heading + released)
    lines = said(repository.each_site())
    assert "add Namespace new (site du-1)" in lines
    assert not any("the bundle" in line for line in lines)


def widget(**spec):
    return o.widget("a.b", "w", "ns", spec=spec)


def secret(**values):
    return o.obj("v1", "Secret", "login", "ns", stringData=values)


def large(last):
    """It takes over 1 MiB as YAML, so the payload is compressed."""
    return o.configmap("large", "ns", data={"a": "a line\n" * 100_000, "c": last})


A = {"name": "a", "port": 1}
B = {"name": "b", "port": 1}


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ({1: widget(a=1, b=1)}, {1: widget(a=True, c=None)}, "change Widget ns/w: spec.a, spec.c, spec.b"),
        ({1: widget(of=[1, 2])}, {1: widget(of=[1, 3])}, "change Widget ns/w: spec.of[1]"),
        ({1: widget(of=[1])}, {1: widget(of=[1, 3])}, "change Widget ns/w: spec.of"),
        ({1: widget(of=[B])}, {1: widget(of=[A, B])}, "change Widget ns/w: spec.of[name=a]"),
        ({1: widget(of=[B, A])}, {1: widget(of=[A, B])}, "change Widget ns/w: the order of spec.of"),
        ({1: widget()}, {2: widget()}, "move Widget ns/w: from wave 1 to wave 2"),
        ({2: widget(a=2)}, {1: widget(a=1), 2: widget(a=2)}, "add Widget ns/w for wave 1"),
        (
            {1: widget(a=1), 2: widget(a=2)},
            {1: widget(a=1), 2: widget(a=3)},
            "change Widget ns/w for wave 2: spec.a",
        ),
        ({1: widget(a="1")}, {1: widget(**{"a": "1", "\x1b[2J": 1})}, "change Widget ns/w: spec.\\x1b[2J"),
        ({1: large("1")}, {1: large("2")}, "change ConfigMap ns/large: data.c"),
        ({1: secret(old="hunter2")}, {1: secret(new="hunter3")}, "change Secret ns/login: stringData"),
        (
            {1: widget(of=secret(key="hunter2"))},
            {1: widget(of=secret(key="hunter3"))},
            "change Widget ns/w: spec.of.stringData",
        ),
    ],
)
def test_a_line_names_the_object_and_its_fields(tmp_path, old, new, line):
    for name, waves in (("old", old), ("new", new)):
        (folder := tmp_path / name).mkdir()
        for wave, obj in waves.items():
            (folder / f"{wave}-in.yaml").write_text(o.to_yaml(obj))
        ran = bundle("--directory", tmp_path / "out", "--set=ZTP_WAVES=true", folder)
    assert said(ran) == [line]
