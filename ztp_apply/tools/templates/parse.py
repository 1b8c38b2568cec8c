"""Parses Go's template language, short of `define`, between {{hub and hub}}.

`_tokens` cuts the text into plain text and the tokens of each action. `_Parser` descends through them: a
statement is a node, a node is text, an action or a block, an action holds a pipeline of commands, and a
command is made of operands. For each statement it also notes the variables that it reads and writes, so that
the evaluator can tell what a failure spoils.
"""

import math
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ztp_apply.tools.templates.values import TemplateError, check_depth, parse_integer

START = "{{hub"

_SPACE = " \t\r\n"
_OPENING = re.compile(r"\{\{hub(?P<trim>-[ \t\r\n])?(?P<comment>/\*)?")
_CLOSING = re.compile(r"(?P<trim>[ \t\r\n]-)?hub\}\}")
_TOKEN = re.compile(
    r"""(?P<space>[ \t\r\n])
      | (?P<string>"(?:[^"\\\n]|\\.)*+"|`[^`]*+`)
      | (?P<character>'(?:[^'\\\n]|\\.)*+')
      | (?P<number>[-+]?\.?[0-9](?:[eE][-+]|[\w.])*+)
      | (?:(?P<field>\.\w++)|(?P<variable>\$\w*+)|(?P<word>\w++))(?=[ \t\r\n.,|:()])
      | (?P<sign>:=|[=|(),]|\.(?!\w))""",
    re.VERBOSE,
)
_FLOAT = re.compile(r"[-+]?(?=.*[.eE])([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_ESCAPE = re.compile(r"\\(x[0-7][0-9a-fA-F]|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[01][0-7]{2}|.)")
_ESCAPED = dict(zip("abfnrtv\\", "\a\b\f\n\r\t\v\\", strict=True))
_CONSTANTS = {"true": True, "false": False, "nil": None}


class UnclosedBlockError(TemplateError):
    """An if, with or range has no end in its field."""


class UnopenedBlockError(TemplateError):
    """An else or end has no block in its field."""


@dataclass(frozen=True)
class Constant:
    """A text, a number, a boolean or nil, as written in the template."""

    value: Any


@dataclass(frozen=True)
class VariableUse:
    """A use of a variable, or of the dot."""

    name: str  # It is "." for the dot.


@dataclass(frozen=True)
class Field:
    """A field of another expression, as in `$a.name`."""

    owner: "Expression"
    name: str


@dataclass(frozen=True)
class Call:
    """`a | f b` is the call `f b a`, except that `and` and `or` cannot skip the piped argument."""

    name: str
    arguments: tuple["Expression", ...] = ()
    piped: "Expression | None" = None


Expression = Constant | VariableUse | Field | Call


@dataclass(frozen=True)
class TemplateAction:
    """An action prints its value, unless it gives the value to variables."""

    value: Expression
    variables: tuple[str, ...] = ()
    declares: bool = False  # It is written with := rather than =.


@dataclass(frozen=True)
class Block:
    """An if, with or range, up to its end."""

    keyword: str  # It is if, with or range.
    head: TemplateAction
    body: tuple["Node", ...]
    otherwise: tuple["Node", ...] | None


@dataclass(frozen=True)
class Jump:
    """A break or a continue."""

    keyword: str


Node = str | TemplateAction | Block | Jump


class Statement(NamedTuple):
    """A node outside any block, with what must be distrusted if it fails."""

    node: Node
    needs: frozenset[str]  # It reads these variables of earlier statements, perhaps of earlier fields.
    writes: frozenset[str]  # These variables outlast it.
    calls: frozenset[str]


class _Token(NamedTuple):
    kind: str
    text: str
    is_spaced: bool = False  # There is a space before it.


def parse(text: str, functions: Container[str]) -> tuple[Statement, ...]:
    """Return the statements of a template, which may call only the given functions."""
    return tuple(_Parser(list(_tokens(text)), functions).statements())


def _tokens(text: str) -> Iterator[_Token]:
    """Yield the plain text and the tokens of each action, less comments and trimmed space.

    The tokens of an action end with one of the kind "close".
    """
    position = 0
    trims = False
    while True:
        opening = _OPENING.search(text, position)
        between = text[position : opening.start() if opening else len(text)]
        between = between.lstrip(_SPACE) if trims else between
        yield _Token("text", between.rstrip(_SPACE) if opening and opening["trim"] else between)
        if not opening:
            yield _Token("stop", "")
            return
        position = opening.end()
        is_spaced = False
        if opening["comment"]:
            end = text.find("*/", position)
            position = end + 2
            if end < 0 or not _CLOSING.match(text, position):
                raise _syntax("a comment must fill its action, as in {{hub/* this */hub}}")
        while not (closing := _CLOSING.match(text, position)):
            token = _TOKEN.match(text, position)
            if not token:
                raise _syntax(
                    "an action has a stray character, an unclosed quote, or no space and hub}} at its end"
                )
            if token.lastgroup != "space":
                yield _Token(token.lastgroup or "", token[0], is_spaced)
            position = token.end()
            is_spaced = token.lastgroup == "space"
        if not opening["comment"]:
            yield _Token("close", "hub}}")
        position = closing.end()
        trims = bool(closing["trim"])


class _Parser:
    def __init__(self, tokens: list[_Token], functions: Container[str]) -> None:
        self._tokens = tokens[::-1]
        self._functions = functions
        self._locals: list[str] = []  # The open blocks have declared these variables.
        self._needs: set[str] = set()
        self._writes: set[str] = set()
        self._calls: set[str] = set()

    def statements(self) -> Iterator[Statement]:
        """Yield each node outside any block, with the variables and functions that it uses."""
        while self._next.kind != "stop":
            if self._is_at("else", "end"):
                raise UnopenedBlockError(f"this field has an {self._next.text}, but no if, with or range")
            node = self._node(0, False)
            writes = self._writes.union(self._locals)
            yield Statement(node, frozenset(self._needs), frozenset(writes), frozenset(self._calls))
            self._locals = []
            self._needs = set()
            self._writes = set()
            self._calls = set()

    @property
    def _next(self) -> _Token:
        return self._tokens[-1]

    def _is_at(self, *texts: str) -> bool:
        return self._next.text in texts and self._next.kind != "text"

    def _take(self, *texts: str) -> str:
        """Return and consume the next token if it is one of these texts. Otherwise return an empty text."""
        return self._tokens.pop().text if self._is_at(*texts) else ""

    def _expect(self, text: str) -> None:
        if not self._take(text):
            raise _syntax(f"expected {text}, not {_shown(self._next)}")

    def _node(self, depth: int, is_in_range: bool) -> Node:
        if self._next.kind == "text":
            return self._tokens.pop().text
        keyword = self._take("if", "with", "range")
        if keyword:
            return self._block(keyword, depth + 1, is_in_range)
        keyword = self._take("define", "template", "block")
        if keyword:
            raise TemplateError(f"{keyword} is not supported in a hub template")
        keyword = self._take("break", "continue")
        if keyword:
            if not is_in_range:
                raise _syntax(f"{keyword} is outside the body of a range")
            self._expect("hub}}")
            return Jump(keyword)
        return self._action(most_variables=1)

    def _block(self, keyword: str, depth: int, is_in_range: bool) -> Block:
        check_depth(depth)
        outer = len(self._locals)
        head = self._action(most_variables=2 if keyword == "range" else 1)
        body = self._body(keyword, depth, is_in_range or keyword == "range")
        otherwise: tuple[Node, ...] | None = None
        has_else = self._take("else")
        if has_else and keyword != "range" and self._take(keyword):  # The inner block takes the shared end.
            otherwise = (self._block(keyword, depth + 1, is_in_range),)
        else:
            if has_else:
                self._expect("hub}}")
                otherwise = self._body(keyword, depth, is_in_range and keyword != "range")
            self._expect("end")
            self._expect("hub}}")
        del self._locals[outer:]
        return Block(keyword, head, body, otherwise)

    def _body(self, keyword: str, depth: int, is_in_range: bool) -> tuple[Node, ...]:
        nodes = []
        outer = len(self._locals)
        while not self._is_at("else", "end"):
            if self._next.kind == "stop":
                raise UnclosedBlockError(f"this field's {keyword} has no end in the same field")
            nodes.append(self._node(depth, is_in_range))
        del self._locals[outer:]
        return tuple(nodes)

    def _action(self, most_variables: int) -> TemplateAction:
        variables = []
        sign = ""
        if self._next.kind == "variable" and self._tokens[-2].text in (":=", "=", ","):
            variables.append(self._tokens.pop().text)
            if most_variables > 1 and self._tokens[-2].kind == "variable" and self._take(","):
                variables.append(self._tokens.pop().text)
            sign = self._take(":=", "=")
            if not sign:
                raise _syntax(f"expected :=, not {_shown(self._next)}")
        value = self._pipeline(0)
        self._expect("hub}}")
        if sign == ":=":
            self._locals += variables
        else:
            outer = set(variables).difference(self._locals)
            self._needs |= outer
            self._writes |= outer
        return TemplateAction(value, tuple(variables), sign == ":=")

    def _pipeline(self, depth: int) -> Expression:
        value = self._command(depth, None)
        while self._take("|"):
            depth += 1
            value = self._command(depth, value)
        return value

    def _command(self, depth: int, piped: Expression | None) -> Expression:
        is_named = self._next.kind == "word"
        first = self._operand(depth)
        arguments = []
        while not self._is_at("|", ")", "hub}}"):
            if not self._next.is_spaced:
                raise _syntax(f"expected a space before {_shown(self._next)}")
            arguments.append(self._operand(depth))
        if is_named and isinstance(first, Call):
            return Call(first.name, tuple(arguments), piped)
        if arguments or piped:
            raise _syntax("only a function takes arguments")
        if first == Constant(None):
            raise _syntax("nil is not a command")
        return first

    def _operand(self, depth: int) -> Expression:
        check_depth(depth)
        first = self._next
        value = self._term(depth)
        while self._next.kind == "field" and (self._next is first or not self._next.is_spaced):
            if first.text == "." or (isinstance(value, Constant) and first.text != "("):
                raise _syntax("a constant has no fields")
            depth += 1
            check_depth(depth)
            value = Field(value, self._tokens.pop().text[1:])
        return value

    def _term(self, depth: int) -> Expression:
        if self._next.kind == "field" or self._take("."):
            return VariableUse(".")
        if self._take("("):
            value = self._pipeline(depth + 1)
            self._expect(")")
            return value
        token = self._tokens.pop()
        if token.kind == "variable":
            if token.text not in self._locals:
                self._needs.add(token.text)
            return VariableUse(token.text)
        if token.kind != "word" or token.text in _CONSTANTS:
            return Constant(_constant(token))
        if token.text not in self._functions:
            raise TemplateError(f"the function {token.text} is not supported in a hub template")
        self._calls.add(token.text)
        return Call(token.text)


def _constant(token: _Token) -> Any:
    if token.kind == "word":
        return _CONSTANTS[token.text]
    if token.kind == "string":
        return token.text[1:-1].replace("\r", "") if token.text[0] == "`" else _unquote(token.text)
    if token.kind == "character":
        character = _unquote(token.text)
        if len(character) != 1:
            raise _syntax("text needs double quotes")
        return ord(character)
    if token.kind != "number":
        raise _syntax(f"expected a value, not {_shown(token)}")
    number = parse_integer(token.text)
    if number is not None:
        return number
    if _FLOAT.fullmatch(token.text) and math.isfinite(float(token.text)):
        return float(token.text)
    raise _syntax("a number is malformed, or needs more than 64 bits")


def _unquote(quoted: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if code in _ESCAPED or code == quoted[0]:
            return _ESCAPED.get(code, code)
        if len(code) > 1:
            number = int(code, 8) if code[0].isdigit() else int(code[1:], 16)
            if number < 0xD800 or 0xDFFF < number <= 0x10FFFF:
                return chr(number)
        raise _syntax("a backslash in quotes starts no escape for a character")

    return _ESCAPE.sub(character, quoted[1:-1])


def _shown(token: _Token) -> str:
    """Return a token for a message. A constant is not shown, as the template may stand in a Secret."""
    return f"a {token.kind}" if token.kind in ("string", "character", "number") else token.text


def _syntax(message: str) -> TemplateError:
    return TemplateError(f"the hub template cannot be parsed: {message}")
