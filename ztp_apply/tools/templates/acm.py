"""What ACM adds to the language: the context, the hub's objects, and its own functions."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from ztp_apply.model import matching
from ztp_apply.model.objects import Json, mapping_at, text_at
from ztp_apply.tools.templates import builtin, formats, go_yaml, sprig, values
from ztp_apply.tools.templates.calls import Function
from ztp_apply.tools.templates.values import Missing, MissingValueError, TemplateError, View

# The input's objects, by apiVersion, kind and namespace, and then by name.
HubObjects = Mapping[tuple[str, str, str], Mapping[str, Json]]

TRUE = ("1", "t", "T", "true", "True", "TRUE")
INDENTATION = 8  # The hub adds this to `indent`, as an objectDefinition stands so far in within a Policy.

_CLUSTER = ("cluster.open-cluster-management.io/v1", "ManagedCluster")
_CONFIG_MAP = ("v1", "ConfigMap")
_SERVER_METADATA = frozenset({"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"})
_IMPORT_ANNOTATIONS = frozenset({"open-cluster-management/created-via"})
_REQUIREMENT = re.compile(r" *(?:(!?)([\w./-]+)|([\w./-]+) *(==?|!=) *([\w.-]*)) *", re.ASCII)


@dataclass(frozen=True)
class TemplateScope:
    """What the templates of one Policy see for one site."""

    cluster: Json  # The site's ManagedCluster as known at a desk: its name, labels and annotations.
    unknown_labels: frozenset[
        str
    ]  # The hub adds these at import, so they count only if the cluster has them.
    policy: Json  # The root Policy.
    objects: HubObjects
    unknown_label_prefix: str = ""  # The same holds for every label that starts with this.


class Lookups:
    """The context and the functions by which a template reads its scope."""

    def __init__(self, scope: TemplateScope, budget: values.Budget) -> None:
        self._scope = scope
        self._budget = budget
        self._site = text_at(scope.cluster, "metadata", "name")
        self._namespace = text_at(scope.policy, "metadata", "namespace")
        self._has_account = bool(text_at(scope.policy, "spec", "hubTemplateOptions", "serviceAccountName"))

    def context(self) -> values.Struct:
        """Return the dot that a template starts with."""
        metadata: Json = {
            "name": text_at(self._scope.policy, "metadata", "name"),
            "namespace": self._namespace,
        }
        for key in ("labels", "annotations"):
            entries = mapping_at(self._scope.policy, "metadata", key)
            metadata[key] = View(f"the Policy's {key}", entries, is_of_strings=True)
        return values.Struct(
            {
                "ManagedClusterName": self._site,
                "ManagedClusterLabels": self._labels(is_of_strings=True),
                "PolicyMetadata": View(".PolicyMetadata", metadata),
            }
        )

    def functions(self) -> dict[str, Function]:
        """Return every function that a template may call, by name."""
        return _FUNCTIONS | {
            "fromConfigMap": Function("text text text", self._from_config_map),
            "copyConfigMapData": Function("text text", self._copy_config_map_data),
            "lookup": Function("text text text text text*", self._lookup),
        }

    def _labels(self, is_of_strings: bool) -> View:
        labels = mapping_at(self._scope.cluster, "metadata", "labels")
        scope = self._scope
        return View(
            "the cluster's labels", labels, scope.unknown_labels, is_of_strings, scope.unknown_label_prefix
        )

    def _from_config_map(self, namespace: str, name: str, key: str) -> Any:
        data = self._data(namespace, name)
        if not key:
            raise TemplateError("the key is empty")
        return _text_in(data, key) if key in data.entries else values.absent(data, key, "")

    def _copy_config_map_data(self, namespace: str, name: str) -> str:
        data = self._data(namespace, name)
        if not data:
            raise MissingValueError(f"{data.name} has no data")
        return formats.to_json({key: _text_in(data, key) for key in sorted(data)})

    def _data(self, namespace: str, name: str) -> View:
        namespace = self._allowed(namespace)
        if not name or not namespace:
            raise TemplateError(f"the ConfigMap's {'namespace' if name else 'name'} is empty")
        config_map = self._scope.objects.get((*_CONFIG_MAP, namespace), {}).get(name)
        if config_map is None:
            raise MissingValueError(f"ConfigMap {namespace}/{name} is not in the input")
        return View(f"ConfigMap {namespace}/{name}", mapping_at(config_map, "data"))

    def _allowed(self, namespace: str) -> str:
        """Return the namespace to read. Without a ServiceAccount, a Policy may read only its own."""
        if self._has_account:
            return namespace
        if namespace not in ("", self._namespace):
            raise TemplateError(f"a Policy in {self._namespace} may not read the namespace {namespace}")
        return self._namespace

    def _lookup(self, api_version: str, kind: str, namespace: str, name: str, *selector: str) -> Any:
        """Return one of the input's objects, or a list of them if the name is empty."""
        namespace = self._allowed(namespace)
        requirements = _requirements(selector)
        if kind == "Secret":
            _refuse_secret()
        if (api_version, kind) == _CLUSTER:
            if name != self._site:
                raise TemplateError("only the site's own ManagedCluster can be read")
            return self._managed_cluster()
        objects = self._scope.objects.get((api_version, kind, namespace), {})
        # Of any other kind, a desk cannot tell whether the hub serves it, or lets the Policy read it.
        if not objects and (api_version, kind, namespace) != (*_CONFIG_MAP, self._namespace):
            raise TemplateError(f'the input has no {kind} of {api_version} in the namespace "{namespace}"')
        if not name:
            self._budget.spend(len(objects) * (1 + len(requirements["matchExpressions"])))
            items = [
                _stored(f"{kind} {namespace}/{each}", objects[each])
                for each in sorted(objects)
                if matching.selects(requirements, mapping_at(objects[each], "metadata", "labels"))
            ]
            return View(f"the list of each {kind}", {"items": items})
        if name not in objects:
            return Missing(f"{kind} {namespace}/{name} is not in the input", values.NIL_DICT)
        return _stored(f"{kind} {namespace}/{name}", objects[name])

    def _managed_cluster(self) -> View:
        annotations = mapping_at(self._scope.cluster, "metadata", "annotations")
        metadata = {
            "name": self._site,
            "labels": self._labels(is_of_strings=False),
            "annotations": View("the cluster's annotations", annotations, _IMPORT_ANNOTATIONS),
        }
        entries = {
            "apiVersion": _CLUSTER[0],
            "kind": _CLUSTER[1],
            "metadata": View("the cluster's metadata", metadata, _SERVER_METADATA | {"finalizers"}),
        }
        return View("the ManagedCluster", entries, frozenset({"spec", "status"}))


def _stored(name: str, body: Json) -> View:
    """Return an object of the input as a template sees it. The hub's copy has more fields."""
    metadata = View(f"{name}'s metadata", mapping_at(body, "metadata"), _SERVER_METADATA)
    unknown = frozenset(() if body.get("kind") == "ConfigMap" else {"status"})
    return View(name, {**body, "metadata": metadata}, unknown)


def _text_in(data: View, key: str) -> str:
    value = data[key]
    if not isinstance(value, str):
        raise TemplateError(f'"{key}" in {data.name} is not text, so the hub refuses the ConfigMap; quote it')
    return value


def _requirements(selector: tuple[str, ...]) -> Json:
    """Return the label selector that `lookup` takes as text, in Kubernetes' own form."""
    expressions = []
    for text in ",".join(selector).split(",") if selector and selector[0] else ():
        found = _REQUIREMENT.fullmatch(text)
        if not found:
            raise TemplateError("a label selector may only have key, !key, key=value and key!=value")
        negation, lone_key, key, sign, value = found.groups()
        if lone_key:
            expressions.append({"key": lone_key, "operator": "DoesNotExist" if negation else "Exists"})
        else:
            expressions.append({"key": key, "operator": "NotIn" if sign == "!=" else "In", "values": [value]})
    return {"matchExpressions": expressions}


def _refuse_secret(*_: Any) -> NoReturn:
    raise TemplateError("a secret is not read at a desk, as it would be written into the bundle")


def _refuse_autoindent(_: str) -> NoReturn:
    raise TemplateError("the hub takes it only as the last step of a pipeline, once on a line")


def _indent(spaces: int, text: str) -> str:
    return sprig.indented(spaces + INDENTATION, text).strip(sprig.SPACE)


def _to_literal(text: str) -> str:
    if "\n" in text:
        raise TemplateError("the text has more than one line")
    return text


def _decode(text: str) -> str:
    """Return the text that the base64 stands for. The hub would give Go's error message as the value."""
    text = re.sub(r"[\r\n]", "", text)
    try:
        if len(text) % 4 == 0 and not text.endswith("==="):
            return base64.b64decode(text, validate=True).decode()
    except ValueError:
        pass
    raise TemplateError("the text is not the base64 of UTF-8 text")


_FUNCTIONS = {
    **builtin.FUNCTIONS,
    **sprig.FUNCTIONS,
    **{name.replace("Json", "JSON"): f for name, f in sprig.FUNCTIONS.items() if "Pretty" not in name},
    **dict.fromkeys(("fromSecret", "copySecretData", "protect"), Function("maybe*", _refuse_secret)),
    **dict.fromkeys(("base64dec", "b64dec"), Function("text", _decode)),
    **dict.fromkeys(
        ("base64enc", "b64enc"), Function("text", lambda text: base64.b64encode(text.encode()).decode())
    ),
    **dict.fromkeys(("fromYaml", "fromYAML"), Function("text", go_yaml.from_yaml)),
    **dict.fromkeys(("toYaml", "toYAML"), Function("data", go_yaml.to_yaml)),
    "toInt": Function("number", int),
    "toBool": Function("text", lambda text: text in TRUE),
    "toLiteral": Function("text", _to_literal),
    "indent": Function("int text", _indent),
    "autoindent": Function("text", _refuse_autoindent),
}
NAMES = frozenset(
    {"and", "or", *Lookups(TemplateScope({}, frozenset(), {}, {}), values.Budget()).functions()}
)
