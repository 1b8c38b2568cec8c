"""Tells whether a cluster may meet a Policy's demand as it comes out of its install, with no Job.

No cluster is at hand, so the answer errs towards yes wherever the platform could have made the object.
"""

from collections.abc import Sequence

from ztp_apply.model import kinds, objects
from ztp_apply.model.objects import Json
from ztp_apply.tools.policies.rules import external
from ztp_apply.tools.policies.rules.object_template import Compliance, ObjectTemplate
from ztp_apply.tools.shipping.demands import ObjectChange, ObjectName, violates

_PLATFORM_NAMESPACES = ("openshift", "kube-")  # The names of its namespaces start like this.
# The namespace `default` is the user's, but the platform makes it, and objects with these names in it.
_PLATFORMS_IN_DEFAULT = (
    "builder",
    "default",
    "deployer",
    "kube-root-ca.crt",
    "kubernetes",
    "openshift",
    "openshift-service-ca.crt",
    "system:deployers",
    "system:image-builders",
    "system:image-pullers",
)


class FreshCluster:
    """What is known of a site's cluster before any Policy is applied."""

    def __init__(self, extra_manifests: Sequence[Json], is_image_based: bool) -> None:
        self._installed = {ObjectName.of_object(obj): obj for obj in extra_manifests}
        self._is_image_based = is_image_based

    def may_meet(self, demand: ObjectTemplate) -> bool:
        """Return False only if the object is known to be absent, or to be other than the demand says."""
        installed = self._installed.get(ObjectName.of_object(demand.obj))
        if installed:
            return not violates(ObjectChange.by_the_installer(installed), demand)
        if demand.compliance is Compliance.MUST_NOT_HAVE or self._is_image_based:
            return True  # A seed image may hold any object.
        return external.is_made_by_others(demand.obj) or _may_be_the_platforms(demand.obj)


def _may_be_the_platforms(obj: Json) -> bool:
    """Return True for an object of Kubernetes' own kinds, unless only the user would make it there."""
    name = ObjectName.of_object(obj)
    namespace = name.name if name.kind == objects.NAMESPACE else name.namespace
    if namespace == "default":
        is_the_users = name.name not in _PLATFORMS_IN_DEFAULT
    else:
        is_the_users = bool(namespace) and not namespace.startswith(_PLATFORM_NAMESPACES)
    return kinds.is_built_in(name.kind.group) and not is_the_users
