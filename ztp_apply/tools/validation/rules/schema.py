"""A custom resource against its CRD's schema, in the server's order: prune, default, validate.

Where jsonschema and the server could disagree, the rule is left out, so that nothing valid is refused.
"""

import json
import re
import warnings
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

from jsonschema import Draft4Validator, FormatChecker, SchemaError, ValidationError, validators

from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import (
    TYPE_AND_METADATA,
    FieldPath,
    Json,
    entries_at,
    format_path,
    listing,
    mapping_at,
    text_at,
)
from ztp_apply.payload.faults import PARTIAL_ADVICE
from ztp_apply.payload.findings import Code, Level, Remark
from ztp_apply.payload.shape import type_name

_ON_VALUES = ("enum", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength")
_ON_ALL = (*_ON_VALUES, "pattern", "maxItems", "maxProperties")
_ON_COMPLETE = ("required", "minItems", "minProperties")
_WANTED = {
    "array": "a list",
    "boolean": "a boolean",
    "integer": "a whole number",
    "number": "a number",
    "object": "a mapping",
    "string": "text",
}
_BOUNDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} entries",
    "maxItems": "must have at most {} entries",
    "minProperties": "must have at least {} fields",
    "maxProperties": "must have at most {} fields",
    "pattern": "must match {}",
}
# Go's patterns have these, and Python reads them otherwise or not at all.
_GO_ONLY = re.compile(r"\[:\^?[a-z]+:\]|\\[pPQzC]|\{,|\(\?[a-zA-Z-]*i")


class SchemaValidator:
    """One version of a CRD."""

    def __init__(self, open_api: Json) -> None:
        self._open_api = open_api
        self._validators = {
            complete: _Validator(_translated(open_api, complete)) for complete in (True, False)
        }

    @cached_property
    def fault(self) -> str:
        """Return where the schema itself is malformed, or an empty text if it is not."""
        try:
            Draft4Validator.check_schema(self._validators[True].schema, format_checker=FormatChecker(()))
        except SchemaError as error:
            return format_path(tuple(error.absolute_path))
        return ""

    def remarks(self, obj: Json, is_complete: bool) -> Iterator[Remark]:
        """Yield what the server would drop or refuse. No value is quoted, as it may be secret."""
        if self.fault:
            message = f"not validated: its CRD's schema is malformed at {self.fault}"
            yield Remark((), Level.ERROR, message, Code.SCHEMAS_UNAVAILABLE)
            return
        pruned: list[Remark] = []
        stored = _as_stored(obj, self._open_api, (), pruned)
        yield from pruned
        for error in self._validators[is_complete].iter_errors(stored):
            yield from _explained(error)


def _as_stored(value: Any, schema: Json, path: FieldPath, pruned: list[Remark], keeps: bool = False) -> Any:
    """Return the value as the server would store it: with defaults, and without unknown fields.

    Each unknown field is added to `pruned`. `keeps` says that a parent preserves unknown fields.
    """
    keeps = keeps or bool(schema.get("x-kubernetes-preserve-unknown-fields"))
    if isinstance(value, list) and (items := mapping_at(schema, "items")):
        filled = [items.get("default") if v is None and not items.get("nullable") else v for v in value]
        return [_as_stored(entry, items, (*path, n), pruned, keeps) for n, entry in enumerate(filled)]
    if not isinstance(value, dict) or schema.get("type", "object") != "object":
        return value
    properties = _properties(schema)
    others = schema.get("additionalProperties")
    is_resource = not path or schema.get("x-kubernetes-embedded-resource")
    stored = {key: field["default"] for key, field in properties.items() if "default" in field}
    stored = {key: _as_stored(default, properties[key], (*path, key), []) for key, default in stored.items()}
    for key, entry in value.items():
        field = properties.get(key, others)
        if is_resource and key in TYPE_AND_METADATA:
            stored[key] = entry
        elif isinstance(field, dict):
            entry = field.get("default") if entry is None and not field.get("nullable") else entry
            if entry is not None or field.get("nullable"):
                stored[key] = _as_stored(entry, field, (*path, key), pruned)
        elif keeps or field:
            stored[key] = entry
        else:
            message = f"{format_path((*path, key))} is unknown, and the server would drop it"
            pruned.append(
                Remark((*path, key), Level.ERROR, message + suggestion(key, properties), Code.UNKNOWN_FIELD)
            )
    return stored


def _properties(schema: Json) -> dict[str, Json]:
    return {key: mapping_at(field) for key, field in mapping_at(schema, "properties").items()}


def _translated(schema: Json, is_complete: bool) -> Json:
    """Return the CRD's schema as JSON Schema. Only a complete object needs the required fields."""
    rules = (*_ON_ALL, *_ON_COMPLETE) if is_complete else _ON_ALL
    result = {key: schema[key] for key in rules if schema.get(key) not in (None, [])}
    for bound in ("minimum", "maximum"):
        if bound not in result:
            result.pop(f"exclusive{bound.title()}", None)
    is_either = schema.get("x-kubernetes-int-or-string")
    is_nullable = schema.get("nullable")
    types = ["integer", "string"] if is_either else [text_at(schema, "type")]
    if all(name in _WANTED for name in types):
        result["type"] = [*types, "null"] if is_nullable else types
    if isinstance(result.get("enum"), list):
        choices = [*result["enum"], None] if is_nullable else result["enum"]
        result["enum"] = list({json.dumps(choice): choice for choice in choices}.values())
    if isinstance(result.get("required"), list):
        result["required"] = sorted(set(map(str, result["required"])))
    result["properties"] = {k: _translated(field, is_complete) for k, field in _properties(schema).items()}
    for key in ("items", "additionalProperties"):
        inner = mapping_at(schema, key)
        if inner:
            result[key] = _translated(inner, is_complete)
    parts = [_translated(part, is_complete) for part in entries_at(schema, "allOf")]
    # With rules left out, several branches of a oneOf could match, so one or more has to do.
    for key in ("anyOf", "oneOf"):
        branches = entries_at(schema, key)
        if branches and not is_either and not is_nullable:
            parts.append({"anyOf": [_translated(branch, is_complete) for branch in branches]})
    return result | {"allOf": parts} if parts else result


@cache
def _compiled(pattern: str) -> re.Pattern[str] | None:
    """Return Go's pattern for Python, or None if the two might read it differently."""
    if _GO_ONLY.search(pattern):
        return None
    with warnings.catch_warnings(action="ignore"):
        try:
            return re.compile(pattern, re.ASCII)
        except re.error:
            return None


def _pattern(_: Any, pattern: str, value: Any, __: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and (compiled := _compiled(pattern)) and not compiled.search(value):
        yield ValidationError("pattern")


def _required(_: Any, keys: list[str], value: Any, __: Json) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        yield from (ValidationError("required", path=[key]) for key in keys if key not in value)


_Validator = validators.extend(Draft4Validator, {"pattern": _pattern, "required": _required})  # type: ignore[no-untyped-call]


def _explained(error: ValidationError) -> Iterator[Remark]:
    """Yield a validation error in plain words, unless another error says it already."""
    path = tuple(error.absolute_path)
    rule = str(error.validator)
    code = Code.INVALID_VALUE
    expected: Any = error.validator_value
    schema: Any = error.schema
    if rule == "type":
        wanted = " or ".join(_WANTED[name] for name in expected if name != "null")
        what = f"must be {wanted}, not {type_name(error.instance)}"
        if "string" in expected and isinstance(error.instance, int | float):
            what += "; put it in quotes"
    elif "type" in schema and not any(
        _Validator.TYPE_CHECKER.is_type(error.instance, t) for t in schema["type"]
    ):
        return  # The error about its type says it all.
    elif rule == "anyOf" and "{{" in str(error.instance):
        return  # A Policy's template somewhere below may be all that is wrong.
    elif rule == "required":
        code = Code.MISSING_FIELD
        what = "is required" + (f"; {PARTIAL_ADVICE}" if len(path) == 1 else "")
    elif rule == "enum":
        choices = [json.dumps(choice) for choice in expected if choice is not None]
        what = f"must be one of {listing(choices, 12)}"
    elif rule in ("minimum", "maximum") and schema.get(f"exclusive{rule.title()}"):
        what = f"must be {'above' if rule == 'minimum' else 'below'} {expected}"
    else:
        what = _BOUNDS.get(rule, "fits none of the forms that the schema allows").format(expected)
    yield Remark(path, Level.ERROR, f"{format_path(path) or 'it'} {what}", code)
