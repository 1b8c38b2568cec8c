"""Fills in a Policy's hub templates: each field gets the value that ACM's hub gives it, or a Problem."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cmp_to_key, lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from ztp_apply.model.objects import FieldPath, Json, text_at, walk
from ztp_apply.tools.templates import acm, parse, yaml_text
from ztp_apply.tools.templates.evaluate import Evaluator
from ztp_apply.tools.templates.values import MissingValueError, TemplateError

_DISABLE = "policy.open-cluster-management.io/disable-templates"


@dataclass(frozen=True)
class Scope:
    """What the templates of one Policy see for one site."""

    cluster: Json  # the site's ManagedCluster as known at a desk: its name, labels and annotations
    unknown_labels: frozenset[str]  # keys that the hub adds only at import, and that the input does not give
    policy: Json  # the root Policy
    objects: acm.Objects  # the input's


class Problem(NamedTuple):
    path: FieldPath  # the field whose template failed
    is_missing_value: bool
    message: str


class _Field(NamedTuple):
    path: FieldPath
    is_value: bool  # False where the template is the path's last key
    text: str


def fill(definition: Json, scope: Scope) -> tuple[Json, list[Problem]]:
    """One objectDefinition of a Policy's policy-templates, as the hub would copy it to the site.

    A field that fails keeps its text, and spoils only the fields that use its variables. The result shares
    with `definition` whatever has not changed.
    """
    fields = tuple(_fields(definition))
    is_disabled = text_at(scope.policy, "metadata", "annotations", _DISABLE) in acm.TRUE
    if is_disabled or not any(parse.START in field.text for field in fields):
        return definition, []
    hub = acm.Hub(scope.cluster, scope.unknown_labels, scope.policy, scope.objects)
    evaluator = Evaluator(hub.context(), hub.functions())
    results: list[tuple[_Field, Any]] = []
    errors: list[tuple[FieldPath, TemplateError]] = []
    for field in _in_order(fields):
        value, failures = _evaluate(field, evaluator)
        errors += [(field.path, error) for error in failures]
        if not failures:
            results.append((field, value))
    # A key changes after all that lies below it, so that the paths still lead there.
    for field, value in reversed(results):
        try:
            definition = _replaced(definition, field.path, field.is_value, value)
        except TemplateError as error:
            errors.append((field.path, error))
    problems = [Problem(path, isinstance(error, MissingValueError), str(error)) for path, error in errors]
    return definition, [*dict.fromkeys(problems + _spanning_blocks(errors))]


def _fields(definition: Json) -> Iterator[_Field]:
    for path, value in walk(definition):
        if isinstance(key := path[-1], str) and parse.START in key:
            yield _Field(path, False, key)
        if isinstance(value, str) and (parse.START in value or yaml_text.is_altered(value)):
            yield _Field(path, True, value)


@lru_cache(maxsize=256)
def _in_order(fields: tuple[_Field, ...]) -> list[_Field]:
    """As the hub runs them, which decides where a variable is known."""
    key_order = cmp_to_key(yaml_text.compare_keys)
    return sorted(fields, key=lambda field: ([key_order(str(step)) for step in field.path], field.is_value))


@lru_cache(maxsize=2048)
def _parsed(field: _Field) -> tuple[parse.Statement, ...]:
    if field.is_value:
        template = yaml_text.write(field.text, len(field.path), isinstance(field.path[-1], int))
    else:
        template = yaml_text.write_key(field.text)
    try:
        return parse.parse(template, acm.NAMES)
    except TemplateError as error:
        if '\\"' in template and yaml_text.is_escaped(field.text):
            cause = "a line ends in a space, or the field has a tab or an unprintable character"
            raise type(error)(f"{error}; the hub escapes the template's quotes because {cause}") from None
        raise


def _evaluate(field: _Field, evaluator: Evaluator) -> tuple[Any, list[TemplateError]]:
    try:
        statements = _parsed(field)
    except TemplateError as error:
        writes = re.findall(r"(\$\w*)\s*(?::?=|,)", field.text)
        evaluator.distrust(writes, re.findall(r"\w+", field.text), error)
        return None, [error]
    output, errors = evaluator.run(statements)
    if errors:
        return None, errors
    try:
        if field.is_value:
            return yaml_text.read(output, isinstance(field.path[-1], int)), []
        return yaml_text.read_key(output), []
    except TemplateError as error:
        return None, [error]


def _replaced(container: Any, path: FieldPath, is_value: bool, new: Any) -> Any:
    """A copy, with a new value or a new key at the path."""
    step = path[0]
    if len(path) == 1 and not is_value:
        if new in container:
            raise TemplateError("the key that the template gives is there already")
        return {new if key == step else key: value for key, value in container.items()}
    copy = container.copy()
    copy[step] = _replaced(container[step], path[1:], is_value, new) if len(path) > 1 else new
    return copy


def _spanning_blocks(errors: list[tuple[FieldPath, TemplateError]]) -> list[Problem]:
    """A block that ends in a later field governs all between, so the problem lies with what holds both."""
    opened = [path for path, error in errors if isinstance(error, parse.UnclosedBlockError)]
    closed = [path for path, error in errors if isinstance(error, parse.UnopenedBlockError)]
    if not opened or not closed:
        return []
    shared = takewhile(lambda steps: steps[0] == steps[1], zip(opened[0], closed[-1], strict=False))
    message = "an if, with or range that spans several fields is not supported"
    return [Problem(tuple(step for step, _ in shared), False, message)]
