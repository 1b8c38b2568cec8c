"""aztp's start and end conditions."""

from ztp_apply.model.objects import Json, condition, is_true


def install_is_over(cluster_version: Json | None) -> bool:
    progressing = condition(cluster_version, "Progressing")
    return bool(progressing) and progressing.get("status") != "True"


def may_start(cluster_version: Json | None, packageserver: Json | None) -> bool:
    return is_true(cluster_version, "Progressing") and is_true(packageserver, "Available")
