"""Runs parsed templates.

The evaluator walks the nodes of one statement after another, and writes their output. Variables last from one
statement to the next, and so does a failure to set one: such a variable holds the error, which is raised
again wherever it is used. So one bad field spoils only the fields that depend on it.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any

from ztp_apply.tools.templates import formats, parse, values
from ztp_apply.tools.templates.calls import Function, call
from ztp_apply.tools.templates.parse import (
    Block,
    Call,
    Constant,
    Expression,
    Field,
    Jump,
    Node,
    TemplateAction,
)
from ztp_apply.tools.templates.values import Missing, TemplateError, present, tested

_MUTATORS = frozenset({"set", "unset"})


class Evaluator:
    """Runs the templates of one policy template, which share their variables and a budget."""

    def __init__(self, dot: Any, functions: Mapping[str, Function], budget: values.Budget) -> None:
        self._functions = functions
        self._budget = budget
        # One map for each open block. A variable that could not be set holds the error.
        self._variables: ChainMap[str, Any] = ChainMap({"$": dot, ".": dot})
        self._output: list[str] = []
        self._length = 0

    def run(self, statements: Iterable[parse.Statement]) -> tuple[str, list[TemplateError]]:
        """Return the statements' output and their errors. The output counts only if there is no error."""
        self._output = []
        self._length = 0
        errors = []
        for statement in statements:
            try:
                undefined = [name for name in statement.needs if name not in self._variables]
                if undefined:
                    raise TemplateError(
                        f"the variable {min(undefined)} is not defined; the hub reads fields in key order"
                    )
                self._node(statement.node)
            except TemplateError as error:
                errors.append(error)
                del self._variables.maps[:-1]
                self.distrust(statement.writes, statement.calls, error)
        return "".join(self._output), errors

    def distrust(self, writes: Iterable[str], calls: Iterable[str], error: TemplateError) -> None:
        """Make every later use fail of each variable that a failed statement might have changed."""
        if not _MUTATORS.isdisjoint(calls):
            writes = [*writes, *(name for name, value in self._variables.items() if _is_mutable(value))]
        self._variables.update(dict.fromkeys(writes, error))

    def _nodes(self, nodes: Iterable[Node], dot: Any) -> Jump | None:
        """Run the nodes in a scope of their own, and return the break or continue that ended them."""
        self._variables.maps.insert(0, {".": dot})
        jump = next(filter(None, map(self._node, nodes)), None)
        del self._variables.maps[0]
        return jump

    def _node(self, node: Node) -> Jump | None:
        self._budget.spend()
        if isinstance(node, Jump):
            return node
        if isinstance(node, Block):
            self._variables.maps.insert(0, {})
            jump = self._range(node) if node.keyword == "range" else self._branch(node)
            del self._variables.maps[0]
            return jump
        if isinstance(node, str):
            self._write(node)
        elif node.variables:
            self._action(node)
        else:
            self._write(formats.text(formats.data(present(self._action(node)), self._budget)))
        return None

    def _write(self, text: str) -> None:
        self._budget.spend_on(text)
        self._length += len(text)
        values.check_length(self._length)
        self._output.append(text)

    def _action(self, action: TemplateAction) -> Any:
        value = self._value(action.value)
        self._assign(action, [value] * len(action.variables))
        return value

    def _assign(self, action: TemplateAction, given: list[Any]) -> None:
        for name, value in zip(action.variables, given, strict=True):
            scopes = self._variables.maps
            next(scope for scope in scopes if action.declares or name in scope)[name] = value

    def _branch(self, block: Block) -> Jump | None:
        value = tested(self._action(block.head))
        dot = self._variables["."]
        if not value:
            return self._nodes(block.otherwise or (), dot)
        return self._nodes(block.body, value if block.keyword == "with" else dot)

    def _range(self, block: Block) -> Jump | None:
        value = self._action(block.head)
        count = len(block.head.variables)
        value = present(value) if block.otherwise is None else tested(value)
        has_run = False
        for key, item in self._entries(value, count):
            has_run = True
            self._assign(block.head, [key, item][2 - count :])
            if self._nodes(block.body, item) == Jump("break"):
                break
        return None if has_run else self._nodes(block.otherwise or (), self._variables["."])

    def _entries(self, value: Any, variables: int) -> Iterable[tuple[Any, Any]]:
        """Return the keys and values that `range` goes through, in Go's order."""
        if isinstance(value, Mapping):
            self._budget.spend(len(value))
            return [(key, value[key]) for key in sorted(value)]
        if isinstance(value, list) or value is None:
            return enumerate(value or ())
        if values.is_integer(value) and variables < 2:
            return ((None, type(value)(number)) for number in range(value))
        raise TemplateError(f"range cannot go through {values.kind_of(value)}")

    def _value(self, expression: Expression) -> Any:
        self._budget.spend()
        if isinstance(expression, Constant):
            return expression.value
        if isinstance(expression, Field):
            return _field(self._value(expression.owner), expression.name)
        if isinstance(expression, Call):
            return self._call(expression)
        value = self._variables[expression.name]
        if isinstance(value, TemplateError):
            raise type(value)(*value.args)
        return value

    def _call(self, node: Call) -> Any:
        piped = [self._value(node.piped)] if node.piped else []
        if node.name not in ("and", "or"):
            arguments = [*map(self._value, node.arguments), *piped]
            return call(node.name, self._functions[node.name], arguments, self._budget)
        if not piped and not node.arguments:
            raise TemplateError(f"{node.name} needs an argument")
        for argument in node.arguments if piped else node.arguments[:-1]:
            value = self._value(argument)
            if bool(tested(value)) == (node.name == "or"):
                return tested(value) or value  # `and` passes a missing value on
        return piped[0] if piped else self._value(node.arguments[-1])


def _field(owner: Any, name: str) -> Any:
    """Return `.name` of a value. A field of a missing value is missing too."""
    if isinstance(owner, Missing):
        return (
            Missing(owner.cause) if owner.value is None or owner.value is values.NIL_DICT else present(owner)
        )
    if isinstance(owner, Mapping):
        return owner[name] if name in owner else values.absent(owner, name)
    if not isinstance(owner, values.Struct):
        raise TemplateError(f"{values.kind_of(owner)} has no field .{name}")
    if name not in owner.fields:
        raise TemplateError(f"a hub template has no .{name}, only .{', .'.join(owner.fields)}")
    return owner.fields[name]


def _is_mutable(value: Any) -> bool:
    return isinstance(value, dict | list | values.Unordered)
