"""Calls a template function: checks its arguments as Go does, and carries a missing value through it.

Go puts an empty value in the place of one that is absent, and goes on. Here the function runs on that same
empty value, but its result is marked as missing too, with the first cause. So the error comes only if the
result is printed, and a `default` further down the pipeline can still handle it.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ztp_apply.tools.templates import formats, values
from ztp_apply.tools.templates.values import Budget, Missing, MissingValueError, TemplateError


class Function(NamedTuple):
    """A function that templates can call.

    `parameters` has a word for each parameter, and a * after the last if that repeats.

    text, bool, int, list, dict: that Go type.    any: whatever is given.
    number: anything that Sprig casts to a whole number.
    data: a copy in JSON's types, which the function may go through as a whole.

    If one of those is missing, so is the result. These three are for functions that decide about that:
    maybe: passed as it is.    tested: a missing value is handled.    present: it is an error.
    """

    parameters: str
    run: Callable[..., Any]


def call(name: str, function: Function, arguments: list[Any], budget: Budget) -> Any:
    """Return the function's result for these arguments, and charge the budget for their size."""
    kinds = _kinds(name, function.parameters, len(arguments))
    causes: list[str] = []

    def unwrapped(value: Any) -> Any:
        if isinstance(value, Missing):
            causes.append(value.cause)
            return value.value
        return value

    try:
        given = []
        for kind, argument in zip(kinds, arguments, strict=True):
            if kind in _DECIDING:
                given.append(_DECIDING[kind](argument))
            else:
                given.append(unwrapped(_converted(kind, unwrapped(argument), budget)))
            budget.spend_on(given[-1])
        result = function.run(*given)
    except TemplateError as error:
        if causes and not isinstance(error, values.LimitError):
            raise MissingValueError(causes[0]) from None
        if type(error) is TemplateError:
            raise TemplateError(f"{name}: {error}") from None
        raise
    result = unwrapped(result)
    budget.spend_on(result)
    return Missing(causes[0], result) if causes else result


def as_dict(value: Any) -> Mapping[str, Any]:
    """Return the value as a dict. Raise TemplateError if Sprig would not take it for one."""
    if values.is_of_strings(value):
        raise TemplateError(f"the hub refuses {value.name} here, as a map of strings is no dict; use index")
    if value is None:
        return values.NIL_DICT
    if not isinstance(value, Mapping):
        raise TemplateError(f"expected a dict, not {values.kind_of(value)}")
    return value


def no_number(text: str) -> Missing:
    """Return a missing 0 for an empty text, which a default may still replace.

    Raise MissingValueError for any other text that is no number, of which Go would make 0 too.
    """
    source = text.source if isinstance(text, values.Sourced) else "the text"
    if text:
        raise MissingValueError(f"{source} is not a whole number")
    return Missing(f"{source} is empty, and the hub would make 0 of it", 0)


_DECIDING: dict[str, Callable[[Any], Any]] = {
    "maybe": lambda value: value,
    "tested": values.tested,
    "present": values.present,
}
_TYPES = {"text": "text", "bool": "a boolean", "int": "a whole number", "list": "a list"}


@lru_cache(maxsize=256)
def _kinds(name: str, parameters: str, count: int) -> list[str]:
    """Return the kind of each of `count` arguments. Raise TemplateError if that is not their number."""
    kinds = parameters.removesuffix("*").split()
    repeats = parameters.endswith("*")
    least = len(kinds) - repeats
    if count < least or (count > least and not repeats):
        raise TemplateError(f"{name} takes {'at least ' * repeats}{least} argument(s), not {count}")
    return kinds[:least] + kinds[least:] * (count - least)


def _converted(kind: str, value: Any, budget: Budget) -> Any:
    """Return the argument as the function takes it. Raise TemplateError if Go would refuse its type."""
    if kind == "data":
        return formats.data(value, budget)
    if kind == "number":
        return _number(value)
    if kind == "dict":
        return as_dict(value)
    if kind != "any" and values.kind_of(value) != _TYPES[kind]:
        raise TemplateError(f"expected {_TYPES[kind]}, not {values.kind_of(value)}")
    if kind == "int" and isinstance(value, values.Int64):
        raise TemplateError("the hub refuses an int64 here, such as arithmetic gives; pass it through int")
    return value


def _number(value: Any) -> int | Missing:
    if value is None:
        return Missing("a value is nil, and the hub would make 0 of it", 0)
    if isinstance(value, str):
        number = values.parse_integer(re.sub(r"\A([-+]?[0-9]+)\.0+\Z", r"\1", value))
        return no_number(value) if number is None else number
    if isinstance(value, int | float) and int(value) in values.INT64:
        return int(value)
    raise TemplateError(f"cannot make a 64-bit number of {values.kind_of(value)}")
