"""The evidence that OLM serves the source which a CatalogSource declares."""

import pytest

from ztp_apply.olm.rules.catalogs import missing_evidence

EARLY, NOON, LATE = (f"2026-01-01T{hour}:00:00Z" for hour in (11, 12, 13))


def catalog(spec, **status):
    return {"spec": spec, "status": {"connectionState": {"lastConnect": NOON, "address": "old:1"}, **status}}


def pod(image, created=EARLY, ready="True", phase="Running", containers="containers"):
    return {
        "metadata": {"name": "p", "creationTimestamp": created},
        "spec": {containers: [{"image": image}]},
        "status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]},
    }


@pytest.mark.parametrize(
    ("pods", "missing"),
    [
        ([pod("new")], ""),
        ([pod("new", containers="initContainers")], ""),
        ([pod("new"), pod("old", phase="Failed")], ""),
        ([pod("new"), pod("new", LATE, ready="False")], ""),
        ([], "no pod with the image new is ready"),
        ([pod("new", ready="False")], "no pod with the image new is ready"),
        ([pod("old")], "its pod p has another image than new"),
        ([pod("new"), pod("old")], "its pod p has another image than new"),
        ([pod("new", LATE)], "it has not connected to its pod p"),
    ],
)
def test_an_image_is_served_once_olm_has_connected_to_its_pod(pods, missing):
    assert missing_evidence(catalog({"image": "new", "address": "ignored:1"}), pods) == missing


@pytest.mark.parametrize(
    ("spec", "missing"),
    [
        ({"address": "old:1"}, ""),
        ({"address": "new:1"}, "it has not connected to new:1"),
        ({"configMap": "old"}, ""),
        ({"configMap": "new"}, "it has not read ConfigMap new"),
    ],
)
def test_another_source_is_served_once_the_status_names_it(spec, missing):
    assert missing_evidence(catalog(spec, configMapReference={"name": "old"}), []) == missing
