"""Has the server try a CRD's stored resources against its new schemas, in a scratch copy of the CRD.

The scratch CRD has the new schemas in a group of its own. Each existing resource is sent to it as a dry-run
create, so nothing is stored, and the server's errors and warnings show what the upgrade would invalidate or
prune. A worker never sleeps, so the check spans several attempts: `Scratch` and `Check` remember how far they
have come, and a method that is not finished yet raises Blocked with its wait.
"""

import re
from dataclasses import dataclass, field

from tenacity import Retrying, retry_if_result, stop_after_attempt, wait_exponential

from ztp_apply.existing.rules import crds
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST, Client
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Reply, Response, outcome_of, reason_for
from ztp_apply.model import objects
from ztp_apply.model.objects import Json, is_terminating, name_of, text_at, uid_of
from ztp_apply.model.outcome import SERVER_TROUBLE, Blocked, Cause, Reason, waiting
from ztp_apply.state.context import Context

_PAGE_SIZE = 20  # A resource can be a megabyte of text, and many times that as dicts.
_ENOUGH_VIOLATIONS = 5
_ENOUGH_PRUNED = 100
# These errors say that no webhook answered.
# Any other failure is the webhook's own word, or a certificate that is yet to be injected.
_WEBHOOK_IS_DOWN = re.compile(
    r'dial tcp|no endpoints available|service ".*" not found|deadline exceeded'
    r"|failed: (the server |an error on the server)"  # An HTTP error came, and no ConversionReview.
)

_REMOVAL_TIMEOUT = 30  # A scratch CRD that is still there after this is left behind, with a warning.
_POLL = 0.25
_SWEEP_TRIES = 12


@dataclass
class Scratch:
    """The scratch copy of one CRD. This object lasts for all attempts at that CRD."""

    context: Context
    name: str
    _may_exist: bool = False
    _is_announced: bool = False
    _content_digest: str = ""  # This is the digest of what this run has put there.
    _give_up_at: float | None = None

    def put(self, crd: Json) -> None:
        """Create or update the scratch CRD, and return once an earlier attempt has done so."""
        if self._content_digest == crds.digest(crd):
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
        self._content_digest = crds.digest(crd)
        self._give_up_at = None
        raise self.wait(f"its resources are being checked against the scratch CRD {self.name}")

    def try_create(self, resource: Json, version: str) -> Reply:
        """Dry-run a create of the resource in that version of the scratch CRD."""
        plural, _, group = self.name.partition(".")
        scratch = paths.Resource(f"{group}/{version}", plural, namespaced=False)
        body = crds.of_resource(resource, scratch.api_version)
        reply = self.context.client.send(writes.create(scratch.collection, body), dry_run=True)
        if reply.status == 404:
            self._content_digest = ""  # Somebody may have deleted it, so the next attempt puts it again.
            raise self.wait(f"the scratch CRD {self.name} is not served yet")
        return reply

    def refused(self, reply: Reply) -> Blocked:
        return Blocked(outcome_of(reply)).amended(f"the scratch CRD {self.name}: ")

    def remove(self) -> None:
        """Delete the scratch CRD, and return once it is gone or cannot be removed."""
        now = self.context.loop.now()
        self._content_digest = ""
        self._give_up_at = self._give_up_at or now + _REMOVAL_TIMEOUT
        if not self._may_exist or now > self._give_up_at:
            return
        response = self.context.client.get(self._path, accept=METADATA)
        if response.found and not is_terminating(response.body):
            response = _delete(self.context, response.body)
        self._may_exist = not response.absent
        if not (response.absent or response.denied):
            raise self.wait(f"the scratch CRD {self.name} is not gone yet")

    def wait(self, message: str, seconds: float = _POLL) -> Blocked:
        """Return the exception that ends this attempt, and has the next one start within `seconds`."""
        return Blocked(waiting(Reason.NOT_ESTABLISHED, message, retry_by=self.context.loop.now() + seconds))

    @property
    def payload_id(self) -> str:
        return self.context.settings.payload_id

    @property
    def _path(self) -> str:
        return paths.CRDS.path(name=self.name)

    @property
    def warnings(self) -> tuple[Cause, ...]:
        """The warning that the scratch CRD may be left behind, if that is so."""
        return (_left_behind(self.name),) if self._may_exist else ()


@dataclass
class Check:
    """The check of one upgrade, from `live` to `wanted`."""

    live: Json
    wanted: Json
    violations: list[str] = field(default_factory=list)
    # This maps each of the server's warnings to the first resource that drew it.
    pruned: dict[str, str] = field(default_factory=dict)
    _trials: list[crds.Trial] = field(default_factory=list)  # These are the unfinished ones.
    _doubts_webhook: bool = False
    _has_begun: bool = False
    _continue_token: str = ""
    _seen: set[str] = field(default_factory=set)  # These UIDs of the current page have been tried.
    _tried: int = 0

    def run(self, client: Client, scratch: Scratch) -> None:
        """Go on with the check, and return once `violations` and `pruned` are complete."""
        if not self._has_begun:
            self._begin(client)
        if self._is_unfinished:
            schemas = crds.schemas(self.wanted)
            needed = [schemas[trial.destination] for trial in crds.trials(self.live, self.wanted)]
            scratch.put(crds.with_schemas(self.wanted, needed, scratch.payload_id))
        tried_before = self._tried
        try:
            while self._is_unfinished:
                self._try_page(client, scratch)
        except Blocked as obstacle:
            if self._tried > tried_before:  # A check that is getting on need not back off.
                obstacle.amended(retry_by=0)
            raise
        if self._doubts_webhook and not self.violations:
            self._try_webhook(scratch)

    @property
    def _is_unfinished(self) -> bool:
        return bool(self._trials) and len(self.violations) < _ENOUGH_VIOLATIONS

    def _begin(self, client: Client) -> None:
        """Work out what has to be tried. A CRD without resources needs nothing."""
        trials = crds.trials(self.live, self.wanted)
        stops_serving = crds.stops_serving(self.live, self.wanted)
        doubts_webhook = crds.relies_on_a_new_webhook(self.live, self.wanted)
        served = crds.served_versions(self.live)
        if served and (trials or stops_serving or doubts_webhook):
            version = crds.readable_as(self.live, crds.stored_versions(self.live)[-1]) or served[0]
            if not client.get(crds.collection(self.live, version), {"limit": 1}, METADATA_LIST).items:
                self._has_begun = True
                return
        hidden = sorted({trial.source for trial in trials if not crds.readable_as(self.live, trial.source)})
        self.violations += [f"those stored as {v} cannot be checked, as it is not served" for v in hidden]
        if stops_serving:
            self.violations.append("no version would be served, so none could be read")
        self._trials = [] if self.violations else trials
        self._doubts_webhook = doubts_webhook
        self._has_begun = True

    def _try_page(self, client: Client, scratch: Scratch) -> None:
        """Try the next page of resources in the first unfinished trial."""
        trial = self._trials[0]
        collection = crds.collection(self.live, crds.readable_as(self.live, trial.source))
        page = client.get(collection, {"limit": _PAGE_SIZE, "continue": self._continue_token})
        if page.reply.status == 410:  # The snapshot has expired. The reply has the same place in a new one.
            self._continue_token = text_at(page.reply.body, "metadata", "continue")
        schema = crds.schemas(self.wanted)[trial.destination]
        version = crds.version_for(schema)
        for resource in page.items:
            if uid_of(resource) not in self._seen and self._is_unfinished:
                self._try_resource(scratch, resource, trial, schema, version)
                self._seen.add(uid_of(resource))
                self._tried += 1
        self._continue_token = text_at(page.body, "metadata", "continue")
        self._seen = set()
        if not self._continue_token:
            del self._trials[0]

    def _try_resource(
        self, scratch: Scratch, resource: Json, trial: crds.Trial, schema: Json, version: str
    ) -> None:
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
        """Check that the new conversion webhook answers.

        It cannot convert a resource of the scratch group, but a refusal shows that it is there.
        """
        scratch.put(crds.with_conversion(self.wanted, scratch.payload_id))
        probe = {"kind": self.wanted["spec"]["names"]["kind"], "metadata": self.wanted["metadata"]}
        reply = scratch.try_create(probe, crds.version_for(self.wanted["spec"]["conversion"]))
        if not reply.ok and "conversion webhook for" not in reply.message:
            raise scratch.refused(reply)
        if not reply.ok and _WEBHOOK_IS_DOWN.search(reply.message):
            message = "its resources could be read only through a conversion webhook that does not answer"
            raise Blocked(waiting(Reason.WEBHOOK_UNAVAILABLE, f"{message}: {reply.message}"))
        self._doubts_webhook = False


def sweep_leftovers(context: Context) -> list[Cause]:
    """Delete the scratch CRDs that earlier runs have left, and return a warning for each that stays.

    This runs before any worker starts.
    """
    query = {"labelSelector": f"{crds.LABEL}={crds.label_for(context.settings.payload_id)}"} | FROM_CACHE
    left: list[str] = []

    def sweep() -> bool:
        """Return True if another round could still remove something, or see it gone."""
        listing = context.client.get(paths.CRDS.collection, query, METADATA_LIST)
        if not listing.found:
            return listing.unknown and not listing.is_unconfirmed
        left[:] = map(name_of, listing.items)
        going = [crd for crd in listing.items if is_terminating(crd) or not _delete(context, crd).denied]
        return bool(going)

    retrying = Retrying(
        retry=retry_if_result(bool),
        stop=stop_after_attempt(_SWEEP_TRIES),
        wait=wait_exponential(multiplier=0.05, max=1),
        sleep=context.loop.sleep,
        retry_error_callback=lambda _: None,
    )
    retrying(sweep)
    return list(map(_left_behind, left))


def _delete(context: Context, crd: Json) -> Response:
    return context.client.write(writes.delete(paths.CRDS.path(name=name_of(crd)), uid_of(crd)))


def _left_behind(name: str) -> Cause:
    return Cause(Reason.SCRATCH_CRD_LEFT, f"the scratch CRD {name} is not removed yet; it holds no data")
