"""Gives an object with no namespace to each namespace that its template's namespaceSelector names."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from ztp_apply.model import kinds, objects
from ztp_apply.model.objects import Json, kind_of
from ztp_apply.payload.findings import Code
from ztp_apply.tools.policies.configuration import Contents
from ztp_apply.tools.policies.entry import PolicyObject
from ztp_apply.tools.policies.part import finding
from ztp_apply.tools.policies.rules import exclusion, external, policy
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate


class NamespaceSelection:
    """Applies namespaceSelectors, which every generated Policy has, but which matter to few objects."""

    def __init__(self, site_objects: Iterable[Json]) -> None:
        """The CRDs among the site's objects tell which custom kinds are namespaced."""
        definitions = (obj for obj in site_objects if kind_of(obj) == objects.CRD and objects.name_of(obj))
        self._scopes = {
            objects.kind_defined_by(crd): objects.text_at(crd, "spec", "scope") for crd in definitions
        }

    def apply(self, contents: Contents, excluded: Callable[[Json], bool]) -> None:
        """Replace each of the objects that the selector decides on by its copies, or by an error."""
        selected: list[PolicyObject] = []
        for part, template in contents.objects:
            copies = self._copies_of(template)
            if copies is None:
                message = (
                    f"Policy {template.policy}: {policy.title_of(template.obj)}: namespaceSelector would "
                    "pick its namespaces on the site; list them by name, give it metadata.namespace, "
                    f"{exclusion.advice(template.obj)}"
                )
                contents.findings.append(finding(part, Code.POLICY_SELECTOR, message, ("metadata",)))
            for copy in copies or ():
                if copy is not template and excluded(copy.obj):
                    contents.excluded.append(copy.obj)
                    contents.left_out.append(copy)
                else:
                    selected.append(PolicyObject(part, copy))
        contents.objects = selected

    def _copies_of(self, template: ObjectTemplate) -> list[ObjectTemplate] | None:
        """Return the template once for each of its namespaces, or None if only the site knows them."""
        kind = kind_of(template.obj)
        scope = self._scopes.get(kind)
        is_cluster_scoped = scope == "Cluster" or kind in kinds.CLUSTER_SCOPED
        if objects.namespace_of(template.obj) or not template.namespace_selector or is_cluster_scoped:
            return [template]
        namespaces = policy.literal_namespaces(template.namespace_selector)
        if namespaces:
            copies = (objects.with_metadata(template.obj, namespace=namespace) for namespace in namespaces)
            return [replace(template, obj=obj) for obj in copies]
        return None if scope == "Namespaced" or external.is_known_as_namespaced(kind) else [template]
