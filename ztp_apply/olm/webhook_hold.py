"""Holds a create until OLM has registered the admission webhook that the kind's operator declares."""

from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.model.objects import Json, text_at, title
from ztp_apply.model.outcome import Outcome, Reason, Topic, waiting
from ztp_apply.olm import resources
from ztp_apply.olm.rules import webhooks
from ztp_apply.olm.rules.facts import alongside_csvs
from ztp_apply.target.target import Target

_ADMISSION = "admissionregistration.k8s.io/v1"


def webhook_hold(target: Target, crd: Json) -> Outcome | None:
    question = "webhook hold", target.resource
    return target.context.once(question, lambda: _first_hold(target, crd))


def _first_hold(target: Target, crd: Json) -> Outcome | None:
    for namespace, name in alongside_csvs(crd):
        if hold := _hold_for(target, namespace, name):
            return hold
    return None


def _hold_for(target: Target, namespace: str, name: str) -> Outcome | None:
    csv = target.client.look(resources.CSVS.path(namespace, name))
    if not csv.found:
        return csv.wait() if csv.unknown else None
    group, version = target.resource.api_version.split("/")
    for definition in webhooks.expected_webhooks(csv.body, group, version, target.resource.plural):
        configurations = paths.Resource(_ADMISSION, webhooks.CONFIGURATIONS[definition["type"]], False)
        selector = {"labelSelector": f"olm.owner={name},olm.owner.namespace={namespace}"}
        owned = target.client.list(configurations.collection, selector, METADATA_LIST)
        if owned.unknown and owned.reply.status != 400:
            return owned.wait()
        if not webhooks.is_registered(definition, owned.items if owned.found else []):
            return _held(target, (namespace, name), definition, configurations.topic())
    return None


def _held(target: Target, csv: tuple[str, str], definition: Json, registration: Topic) -> Outcome:
    webhook = text_at(definition, "generateName")
    message = f"held until {title('ClusterServiceVersion', *csv)} has registered its webhook {webhook}"
    subject = target.subject(csv=csv)._replace(namespace="")
    return waiting(
        Reason.WEBHOOK_NOT_REGISTERED, message, resources.CSVS.topic(*csv), registration, subject=subject
    )
