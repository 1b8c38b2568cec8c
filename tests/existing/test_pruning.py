"""What two schemas of a CRD keep."""

import pytest

from tests.lab import objects as o
from ztp_apply.existing.rules.crds import holding, is_emptied, probe_field

TEXT = {"type": "string"}


def fields(**properties):
    return {"type": "object", "properties": properties}


def array(items):
    return {"type": "array", "items": items}


def map_of(values):
    return {"type": "object", "additionalProperties": values}


@pytest.mark.parametrize(
    ("resource", "schema", "expected"),
    [
        ({"spec": {"a": 1}}, fields(), True),
        ({"spec": {"a": 1}, "status": {"a": 1}}, fields(spec=fields(b=TEXT), status=o.OPEN_SCHEMA), True),
        ({"spec": {"a": [{"b": 1}]}}, fields(spec=fields(a=array(fields(c=TEXT)))), True),
        ({"kind": "K", "rules": [1]}, fields(), True),
        ({"spec": {"a": 1, "b": ""}}, fields(spec=fields(b=TEXT)), False),
        ({"spec": {"a": [{"b": 1}]}}, o.OPEN_SCHEMA, False),
        ({"spec": {"a": "1"}}, fields(spec=map_of(TEXT)), False),
        ({"spec": {}}, fields(), False),
    ],
)
def test_is_emptied(resource, schema, expected):
    assert is_emptied(resource, schema) is expected


@pytest.mark.parametrize(
    ("old", "new", "probe", "is_new"),
    [
        (fields(a=TEXT), fields(a=TEXT, b=TEXT), {"b": 0}, True),
        (fields(a=array(fields(b=TEXT))), fields(a=array(fields())), {"a": [{"b": 0}]}, False),
        (map_of(fields()), map_of(fields(b=TEXT)), {"ztp-apply-probe": {"b": 0}}, True),
        (fields(a=TEXT), o.OPEN_SCHEMA, {"ztp-apply-probe": 0}, True),
    ],
)
def test_a_field_that_tells_two_schemas_apart(old, new, probe, is_new):
    found = probe_field(fields(spec=old), fields(spec=new))
    assert (holding(found.path), found.is_new) == ({"spec": probe}, is_new)


def test_what_is_never_pruned_or_only_validated_tells_nothing():
    assert probe_field(fields(a=TEXT), fields(a=TEXT | {"enum": ["x"]}, metadata=fields())) is None
