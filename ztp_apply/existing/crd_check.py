"""Has the server try a CRD's stored resources against its new schemas, in a scratch copy of the CRD."""

import re
from dataclasses import dataclass, field

from ztp_apply.existing.rules import crds
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST, Client
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Reply, Response, outcome_of, reason_for
from ztp_apply.model import objects
from ztp_apply.model.duration import backoff
from ztp_apply.model.objects import Json, is_terminating, name_of, text_at, uid_of
from ztp_apply.model.outcome import SERVER_TROUBLE, Blocked, Cause, Reason, waiting
from ztp_apply.state.context import Context

_PAGE = 20  # a resource can be a megabyte of text, and many times that as dicts
_ENOUGH_VIOLATIONS = 5
_ENOUGH_PRUNED = 100
# Any other failure is the webhook's own word, or a certificate that is yet to be injected.
_NOBODY_THERE = re.compile(
    r'dial tcp|no endpoints available|service ".*" not found|deadline exceeded'
    r"|failed: (the server |an error on the server)"  # an HTTP error in place of a ConversionReview
)

_TIME_TO_GO = 30  # a copy that is still there after this is left behind, with its warning
_POLL = 0.25
_SWEEP_TRIES = 12


@dataclass
class Scratch:
    """It lasts for all attempts at one CRD. A method that is not through yet raises its wait."""

    context: Context
    name: str
    _may_exist: bool = False
    _is_announced: bool = False
    _holds: str = ""  # the digest of what this run has put there
    _leave_at: float | None = None

    def put(self, crd: Json) -> None:
        if self._holds == crds.digest(crd):
            return
        if not self._is_announced:
            self._is_announced = True
            raise self.wait(f"its resources will be checked against the scratch CRD {self.name}", 0)
        response = self.context.client.get(self._path, accept=METADATA)
        if not (response.found or response.absent):
            raise response.error().amended(f"the scratch CRD {self.name}: ")
        write = writes.create(paths.CRDS.collection, crd)
        if response.found:
            if is_terminating(response.body):
                raise self.wait(f"an earlier scratch CRD {self.name} is not gone yet")
            version = objects.resource_version_of(response.body)
            write = writes.update(self._path, objects.with_metadata(crd, resourceVersion=version))
        reply = self.context.client.send(write)
        self._may_exist = response.found or reply.ok or reason_for(reply) in SERVER_TROUBLE
        if not reply.ok:
            raise self.refused(reply)
        self._holds, self._leave_at = crds.digest(crd), None
        raise self.wait(f"its resources are being checked against the scratch CRD {self.name}")

    def try_create(self, resource: Json, version: str) -> Reply:
        plural, _, group = self.name.partition(".")
        scratch = paths.Resource(f"{group}/{version}", plural, namespaced=False)
        body = crds.of_resource(resource, scratch.api_version)
        reply = self.context.client.send(writes.create(scratch.collection, body), dry_run=True)
        if reply.status == 404:
            self._holds = ""  # somebody may have deleted it
            raise self.wait(f"the scratch CRD {self.name} is not served yet")
        return reply

    def refused(self, reply: Reply) -> Blocked:
        return Blocked(outcome_of(reply)).amended(f"the scratch CRD {self.name}: ")

    def remove(self) -> None:
        """Returns once it has gone, or cannot be made to."""
        now = self.context.loop.now()
        self._holds, self._leave_at = "", self._leave_at or now + _TIME_TO_GO
        if not self._may_exist or now > self._leave_at:
            return
        response = self.context.client.get(self._path, accept=METADATA)
        if response.found and not is_terminating(response.body):
            response = _delete(self.context, response.body)
        self._may_exist = not response.absent
        if not (response.absent or response.denied):
            raise self.wait(f"the scratch CRD {self.name} is not gone yet")

    def wait(self, message: str, seconds: float = _POLL) -> Blocked:
        return Blocked(waiting(Reason.NOT_ESTABLISHED, message, retry_by=self.context.loop.now() + seconds))

    @property
    def payload_id(self) -> str:
        return self.context.settings.payload_id

    @property
    def _path(self) -> str:
        return paths.CRDS.path(name=self.name)

    @property
    def warnings(self) -> tuple[Cause, ...]:
        return (_left(self.name),) if self._may_exist else ()


@dataclass
class Check:
    """Of one upgrade, from `live` to `wanted`."""

    live: Json
    wanted: Json
    violations: list[str] = field(default_factory=list)
    # The server's words, and the first resource to draw them.
    pruned: dict[str, str] = field(default_factory=dict)
    _trials: list[crds.Trial] = field(default_factory=list)  # those that are not finished
    _doubts_webhook: bool = False
    _has_begun: bool = False
    _page: str = ""  # the continue token
    _seen: set[str] = field(default_factory=set)  # the UIDs of that page that have been tried
    _tried: int = 0

    def run(self, client: Client, scratch: Scratch) -> None:
        """Returns once `violations` and `pruned` are complete."""
        if not self._has_begun:
            self._begin(client)
        if self._is_unfinished:
            schemas = crds.schemas(self.wanted)
            needed = [schemas[trial.destination] for trial in crds.trials(self.live, self.wanted)]
            scratch.put(crds.with_schemas(self.wanted, needed, scratch.payload_id))
        tried = self._tried
        try:
            while self._is_unfinished:
                self._try_page(client, scratch)
        except Blocked as obstacle:
            if self._tried > tried:  # the backoff so far says nothing about a check that is getting on
                obstacle.amended(retry_by=0)
            raise
        if self._doubts_webhook and not self.violations:
            self._try_webhook(scratch)

    @property
    def _is_unfinished(self) -> bool:
        return bool(self._trials) and len(self.violations) < _ENOUGH_VIOLATIONS

    def _begin(self, client: Client) -> None:
        trials, stops = crds.trials(self.live, self.wanted), crds.stops_serving(self.live, self.wanted)
        doubts_webhook = crds.relies_on_a_new_webhook(self.live, self.wanted)
        served = crds.served_versions(self.live)
        if served and (trials or stops or doubts_webhook):
            version = crds.readable_as(self.live, crds.stored_versions(self.live)[-1]) or served[0]
            if not client.get(crds.collection(self.live, version), {"limit": 1}, METADATA_LIST).items:
                trials, stops, doubts_webhook = [], False, False
        hidden = sorted({trial.source for trial in trials if not crds.readable_as(self.live, trial.source)})
        self.violations += [f"those stored as {v} cannot be checked, as it is not served" for v in hidden]
        if stops:
            self.violations.append("no version would be served, so none could be read")
        self._trials = [] if self.violations else trials
        self._doubts_webhook, self._has_begun = doubts_webhook, True

    def _try_page(self, client: Client, scratch: Scratch) -> None:
        trial = self._trials[0]
        collection = crds.collection(self.live, crds.readable_as(self.live, trial.source))
        page = client.get(collection, {"limit": _PAGE, "continue": self._page})
        if page.reply.status == 410:  # the snapshot has expired; the reply has the same place in a new one
            self._page = text_at(page.reply.body, "metadata", "continue")
        schema = crds.schemas(self.wanted)[trial.destination]
        version = crds.version_for(schema)
        for resource in page.items:
            if uid_of(resource) not in self._seen and self._is_unfinished:
                self._try(scratch, resource, trial, schema, version)
                self._seen.add(uid_of(resource))
                self._tried += 1
        self._page, self._seen = text_at(page.body, "metadata", "continue"), set()
        if not self._page:
            del self._trials[0]

    def _try(self, scratch: Scratch, resource: Json, trial: crds.Trial, schema: Json, version: str) -> None:
        name = f"{objects.title(text_at(resource, 'kind'), *objects.key_of(resource))} ({trial.destination})"
        if crds.is_emptied(resource, schema):
            part = "spec" if "spec" in resource else "content"
            self.violations.append(f"{name}: all of its {part} is lost")
            return
        reply = scratch.try_create(resource, version)
        if not reply.ok and reason_for(reply) is not Reason.INVALID:
            raise scratch.refused(reply)
        if not reply.ok and trial.validates:
            self.violations.append(f"{name}: {reply.message.partition(' is invalid: ')[2] or reply.message}")
        for words in reply.warnings:
            if words.startswith("unknown field") and len(self.pruned) < _ENOUGH_PRUNED:
                self.pruned.setdefault(re.sub(r"\[\d+\]", "[]", words), name)

    def _try_webhook(self, scratch: Scratch) -> None:
        """It cannot convert a resource of the scratch group, but it can be heard to say so."""
        scratch.put(crds.with_conversion(self.wanted, scratch.payload_id))
        probe = {"kind": self.wanted["spec"]["names"]["kind"], "metadata": self.wanted["metadata"]}
        reply = scratch.try_create(probe, crds.version_for(self.wanted["spec"]["conversion"]))
        if not reply.ok and "conversion webhook for" not in reply.message:
            raise scratch.refused(reply)
        if not reply.ok and _NOBODY_THERE.search(reply.message):
            message = "its resources could be read only through a conversion webhook that does not answer"
            raise Blocked(waiting(Reason.WEBHOOK_UNAVAILABLE, f"{message}: {reply.message}"))
        self._doubts_webhook = False


def sweep_leftovers(context: Context) -> list[Cause]:
    """Before any worker starts: removes the copies that earlier runs have left, and names those that stay."""
    query = {"labelSelector": f"{crds.LABEL}={crds.label_for(context.settings.payload_id)}"} | FROM_CACHE
    left: list[str] = []
    for tries in range(1, _SWEEP_TRIES + 1):
        found = context.client.get(paths.CRDS.collection, query, METADATA_LIST)
        if found.found:
            left = list(map(name_of, found.items))
            if not [crd for crd in found.items if is_terminating(crd) or not _delete(context, crd).denied]:
                break
        elif found.is_unconfirmed or not found.unknown:
            break
        context.loop.sleep(backoff(tries, 0.05, 1))
    return list(map(_left, left))


def _delete(context: Context, crd: Json) -> Response:
    return context.client.write(writes.delete(paths.CRDS.path(name=name_of(crd)), uid_of(crd)))


def _left(name: str) -> Cause:
    return Cause(Reason.SCRATCH_CRD_LEFT, f"the scratch CRD {name} is not removed yet; it holds no data")
