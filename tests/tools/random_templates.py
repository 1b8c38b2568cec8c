"""Seeded hub templates. Most are well typed, so that most give a value; the rest try the errors."""

import json

DATA = {
    "name": "du-1",
    "text": "Two words",
    "empty": "",
    "count": 3,
    "ratio": 1.5,
    "on": True,
    "words": ["b", "a", "c"],
    "none": [],
    "ports": {"z": "1", "a": "2"},
}
_TEXTS = ["", "a", "A b", "x,y,,z", "10", "007", "<&>", "é", " pad ", "a.b-c"]
_FORMATS = ["%s", "%q", "%v", "%d", "%03d", "%5s", "%-4d|", "%x", "%s-%s", "%[1]s%[1]s", "%.1f", "%t", "%%%v"]
# By result: the kinds of each function's arguments.
GO = {
    "text": {
        "print": "any any",
        "println": "any",
        "printf": "format any",
        "html": "text",
        "js": "text",
        "urlquery": "text",
        "or": "text text",
        "and": "text text",
        "index": "list position",
    },
    "int": {"len": "sized", "or": "int int"},
    "bool": {
        "not": "any",
        "eq": "text text text",
        "ne": "int int",
        "lt": "text text",
        "le": "int int",
        "gt": "int int",
        "ge": "text text",
    },
    "list": {"or": "list list"},
    "dict": {"or": "dict dict"},
}


class Templates:
    def __init__(self, random, functions=GO, root="$"):
        self._random, self._functions, self._root = random, functions, root
        self._variables = []

    def text(self, depth=2):
        outer = len(self._variables)
        text = "".join(self._piece(depth) for _ in range(self._random.randint(1, 3)))
        del self._variables[outer:]
        return text

    def _action(self, text):
        left, right = (self._random.random() < 0.15 for _ in "lr")
        return f"{{{{hub{'-' * left} {text} {'-' * right}hub}}}}"

    def _piece(self, depth):
        pick, action = self._random.choice, self._action
        form = pick(
            ["text", "print", "print", "print", "declare", "assign", *["if", "with", "range"] * depth]
        )
        if form == "text":
            return pick(["a", " b ", "-", "{{hub/* note */hub}}"])
        if form == "declare":
            value = self.value("text")
            self._variables.append(name := pick(["$a", "$b"]))
            return action(f"{name} := {value}")
        if form == "assign" and self._variables:
            return action(f"{pick(self._variables)} = {self.value('text')}")
        if form in ("print", "assign"):
            return action(self.value("any"))
        head, body = self.value(pick(["list", "dict"]) if form == "range" else "any"), self.text(depth - 1)
        if form == "range":
            head, body = f"$k, $v := {head}", action("$k") + action(pick(["$v", "."])) + body
            body += pick(["", "", action("break"), action("continue") + "skipped"])
        elif form == "with":
            body += action(".")
        if form == "if" and self._random.random() < 0.3:
            body += action(f"else if {self.value('bool')}") + self.text(0)
        otherwise = pick(["", action("else") + self.text(depth - 1)])
        return action(f"{form} {head}") + body + otherwise + action("end")

    def value(self, kind, depth=2):
        pick = self._random.choice
        if kind == "any" or self._random.random() < 0.02:
            kind = pick(["text", "text", "int", "bool", "list", "dict", "float"])
        kind = pick(["text", "list", "dict"]) if kind == "sized" else kind
        if depth and kind in self._functions and self._random.random() < 0.7:
            name, kinds = pick(list(self._functions[kind].items()))
            arguments = [self.value(each, depth - 1) for each in kinds.split()]
            if arguments and self._random.random() < 0.4:
                return f"({arguments.pop()} | {' '.join([name, *arguments])})"
            return f"({' '.join([name, *arguments])})"
        fields = {
            "text": ["name", "text", "empty", "ports.a", "absent"],
            "int": ["count"],
            "float": ["ratio"],
            "bool": ["on"],
            "list": ["words", "none"],
            "dict": ["ports"],
        }
        constants = {
            "text": [*(json.dumps(text, ensure_ascii=False) for text in _TEXTS), "`raw`", *self._variables],
            "format": [json.dumps(text) for text in _FORMATS],
            "int": ["0", "1", "2", "-3", "010", "0x1F", "1_000"],
            "position": ["0", "1", "2"],
            "key": ['"a"', '"z"', '"absent"'],
            "float": ["0.5", "1e3", "1e21", "2.0"],
            "bool": ["true", "false"],
        }
        return pick([*(f"{self._root}.{field}" for field in fields.get(kind, ())), *constants.get(kind, ())])
