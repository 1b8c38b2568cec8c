"""A control plane made ready for the soak, with the real controllers that punish a wrong order."""

from contextlib import contextmanager
from dataclasses import dataclass

from tests.lab import objects as o
from tests.lab.control_plane import Account, ControlPlane
from tests.lab.soak import bodies
from tests.lab.stand_ins.install import Install
from tests.lab.waiting import eventually

_CONTROLLERS = (
    *("garbage-collector", "namespace", "serviceaccount", "serviceaccount-token"),
    *("resourcequota", "job", "ttl-after-finished"),
)


@dataclass(frozen=True)
class Stage:
    plane: ControlPlane
    install: Install
    account: Account


@contextmanager
def staged():
    with ControlPlane(spare_cpu=True) as plane:
        install = Install(plane.api)
        plane.api.create(o.crd(bodies.GIZMOS, "Gizmo", schema=bodies.TYPED_SCHEMA))
        with plane.controllers(*(f"{name}-controller" for name in _CONTROLLERS)):
            eventually(
                lambda: plane.api.get(o.obj("v1", "ServiceAccount", "default", "default")), "controllers"
            )
            yield Stage(plane, install, plane.account())
