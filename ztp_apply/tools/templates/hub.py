"""Fills in a Policy's hub templates: each field gets the value that ACM's hub gives it, or a Problem.

The hub runs a whole objectDefinition as one template. Here each field runs alone, so that an error has a
place and spoils only its own object. The fields run in the hub's order and share one evaluator, so a variable
lasts from one field to the next as it does there. `yaml_text` says how a field becomes a template and back.
"""

import re
from collections.abc import Iterator
from functools import cmp_to_key, lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from ztp_apply.model.objects import FieldPath, Json, text_at, walk
from ztp_apply.payload.findings import Code
from ztp_apply.tools.reuse import reused
from ztp_apply.tools.templates import acm, go_yaml, parse, yaml_text
from ztp_apply.tools.templates.acm import TemplateScope
from ztp_apply.tools.templates.evaluate import Evaluator
from ztp_apply.tools.templates.values import Budget, MissingValueError, TemplateError

__all__ = ["Problem", "TemplateScope", "fill"]

_DISABLE = "policy.open-cluster-management.io/disable-templates"
_CUT = (
    "the result has a #, where YAML starts a comment, so the rest is lost, on the hub too; "
    "make the whole field one template, as with printf"
)


class Problem(NamedTuple):
    """Something wrong with the template of one field."""

    path: FieldPath
    code: Code
    message: str

    @property
    def is_error(self) -> bool:
        """Return True if the field has no value. Otherwise it has the hub's, which may not be meant."""
        return self.code is not Code.TEMPLATE_VALUE_CUT


class _Field(NamedTuple):
    """A key or a value that the hub may change."""

    path: FieldPath
    is_value: bool  # It is False where the template is the path's last key.
    text: str


class _Result(NamedTuple):
    value: Any = None
    errors: tuple[TemplateError, ...] = ()
    is_cut: bool = False


def fill(definition: Json, scope: TemplateScope) -> tuple[Json, list[Problem]]:
    """Return one objectDefinition of a Policy's policy-templates, as the hub would copy it to the site.

    A field that fails keeps its text, and spoils only the fields that use its variables. The result shares
    with `definition` whatever has not changed.
    """
    fields = _fields_in_order(definition)
    is_disabled = text_at(scope.policy, "metadata", "annotations", _DISABLE) in acm.TRUE
    if is_disabled or not any(parse.START in field.text for field in fields):
        return definition, []
    budget = Budget()
    lookups = acm.Lookups(scope, budget)
    evaluator = Evaluator(lookups.context(), lookups.functions(), budget)
    results = [(field, _evaluate(field, evaluator)) for field in fields]
    errors = [(field.path, error) for field, result in results for error in result.errors]
    # A key changes after all that lies below it, so that the paths still lead there.
    for field, result in reversed(results):
        try:
            if not result.errors:
                definition = _replaced(definition, field.path, field.is_value, result.value)
        except TemplateError as error:
            errors.append((field.path, error))
    problems = [Problem(path, _code_of(error), str(error)) for path, error in errors]
    problems += _spanning_blocks(errors)
    problems += (
        Problem(field.path, Code.TEMPLATE_VALUE_CUT, _CUT) for field, result in results if result.is_cut
    )
    return definition, list(dict.fromkeys(problems))


def _code_of(error: TemplateError) -> Code:
    return Code.TEMPLATE_VALUE_MISSING if isinstance(error, MissingValueError) else Code.POLICY_TEMPLATE


def _fields(definition: Json) -> Iterator[_Field]:
    for path, value in walk(definition):
        key = path[-1]
        if isinstance(key, str) and parse.START in key:
            yield _Field(path, False, key)
        if isinstance(value, str) and (parse.START in value or yaml_text.is_altered(value)):
            yield _Field(path, True, value)


@reused
def _fields_in_order(definition: Json) -> list[_Field]:
    """Return the fields in the order in which the hub runs them, which decides where a variable is known."""
    fields = _fields(definition)
    key_order = cmp_to_key(go_yaml.compare_keys)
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
        if '\\"' in template and go_yaml.is_escaped(field.text):
            cause = "a line ends in a space, or the field has a tab or an unprintable character"
            raise type(error)(f"{error}; the hub escapes the template's quotes because {cause}") from None
        raise


def _evaluate(field: _Field, evaluator: Evaluator) -> _Result:
    try:
        statements = _parsed(field)
    except TemplateError as error:
        writes = re.findall(r"(\$\w*)\s*(?::?=|,)", field.text)
        evaluator.distrust(writes, re.findall(r"\w+", field.text), error)
        return _Result(errors=(error,))
    output, errors = evaluator.run(statements)
    if errors:
        return _Result(errors=tuple(errors))
    try:
        return _read(output, field.is_value, is_item=isinstance(field.path[-1], int))
    except TemplateError as error:
        return _Result(errors=(error,))


@lru_cache(maxsize=1024)  # Most fields come out the same for many sites. Nothing changes a result's value.
def _read(output: str, is_value: bool, is_item: bool) -> _Result:
    value = yaml_text.read(output, is_item) if is_value else yaml_text.read_key(output)
    return _Result(value, is_cut=yaml_text.has_comment(output))


def _replaced(container: Any, path: FieldPath, is_value: bool, new: Any) -> Any:
    """Return a copy of the container, with a new value or a new key at the path."""
    step = path[0]
    if len(path) == 1 and not is_value:
        if new in container:
            raise TemplateError("the key that the template gives is there already")
        return {new if key == step else key: value for key, value in container.items()}
    copy = container.copy()
    copy[step] = _replaced(container[step], path[1:], is_value, new) if len(path) > 1 else new
    return copy


def _spanning_blocks(errors: list[tuple[FieldPath, TemplateError]]) -> list[Problem]:
    """Return a problem for a block that ends in a later field. It lies with what holds both fields."""
    opened = [path for path, error in errors if isinstance(error, parse.UnclosedBlockError)]
    closed = [path for path, error in errors if isinstance(error, parse.UnopenedBlockError)]
    if not opened or not closed:
        return []
    shared = takewhile(lambda steps: steps[0] == steps[1], zip(opened[0], closed[-1], strict=False))
    message = "an if, with or range that spans several fields is not supported"
    return [Problem(tuple(step for step, _ in shared), Code.POLICY_TEMPLATE, message)]
