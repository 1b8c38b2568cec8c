"""Tries a CRD's stored resources against its new schemas. After any wait, it goes on where it stood."""

import re
from dataclasses import dataclass, field, replace

from ztp_apply.existing.rules import crds, scratch_copy
from ztp_apply.existing.rules.pruning import is_emptied
from ztp_apply.existing.scratch import Scratch
from ztp_apply.kube.client import METADATA_LIST, Client
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import reason_for
from ztp_apply.model.objects import Json, name_of, namespace_of, text_at, title, uid_of
from ztp_apply.model.outcome import Outcome, Reason, waiting

_PAGE = 20  # a resource can be a megabyte of text, and many times that as dicts
_ENOUGH_VIOLATIONS = 5
_ENOUGH_PRUNED = 100
# Any other failure is an answer, or a certificate that is yet to be injected.
_NOBODY_THERE = re.compile(r'dial tcp|no endpoints available|service ".*" not found|deadline exceeded')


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

    def run(self, client: Client, scratch: Scratch) -> Outcome | None:
        """None once `violations` and `pruned` are complete."""
        if not self._has_begun and (obstacle := self._begin(client)):
            return obstacle
        tried = self._tried
        if self._is_unfinished and (obstacle := self._put_schemas(scratch)):
            return obstacle
        while self._is_unfinished:
            if obstacle := self._try_page(client, scratch):
                # The backoff so far says nothing about a check that is getting on.
                return replace(obstacle, retry_by=0) if self._tried > tried else obstacle
        return self._try_webhook(scratch) if self._doubts_webhook and not self.violations else None

    @property
    def _is_unfinished(self) -> bool:
        return bool(self._trials) and len(self.violations) < _ENOUGH_VIOLATIONS

    def _begin(self, client: Client) -> Outcome | None:
        trials, stops = crds.trials(self.live, self.wanted), crds.stops_serving(self.live, self.wanted)
        doubts_webhook = crds.relies_on_a_new_webhook(self.live, self.wanted)
        served = crds.served_versions(self.live)
        if served and (trials or stops or doubts_webhook):
            version = crds.readable_as(self.live, crds.stored_versions(self.live)[-1]) or served[0]
            sample = client.look(self._collection(version), {"limit": 1}, METADATA_LIST)
            if not sample.found:
                return sample.wait()
            if not sample.items:
                trials, stops, doubts_webhook = [], False, False
        hidden = sorted({trial.source for trial in trials if not crds.readable_as(self.live, trial.source)})
        self.violations += [f"those stored as {v} cannot be checked, as it is not served" for v in hidden]
        if stops:
            self.violations.append("no version would be served, so none could be read")
        self._trials = [] if self.violations else trials
        self._doubts_webhook, self._has_begun = doubts_webhook, True
        return None

    def _put_schemas(self, scratch: Scratch) -> Outcome | None:
        schemas = crds.schemas(self.wanted)
        needed = [schemas[trial.destination] for trial in crds.trials(self.live, self.wanted)]
        return scratch.put(scratch_copy.with_schemas(self.wanted, needed, scratch.payload_id))

    def _try_page(self, client: Client, scratch: Scratch) -> Outcome | None:
        trial = self._trials[0]
        collection = self._collection(crds.readable_as(self.live, trial.source))
        page = client.look(collection, {"limit": _PAGE, "continue": self._page})
        if page.reply.status == 410:  # the snapshot has expired; the reply has the same place in a new one
            self._page = text_at(page.reply.body, "metadata", "continue")
        if not page.found:
            return page.wait()
        schema = crds.schemas(self.wanted)[trial.destination]
        version = scratch_copy.version_for(schema)
        for resource in page.items:
            if uid_of(resource) not in self._seen and self._is_unfinished:
                if obstacle := self._try(scratch, resource, trial, schema, version):
                    return obstacle
                self._seen.add(uid_of(resource))
                self._tried += 1
        self._page, self._seen = text_at(page.body, "metadata", "continue"), set()
        if not self._page:
            del self._trials[0]
        return None

    def _try(
        self, scratch: Scratch, resource: Json, trial: crds.Trial, schema: Json, version: str
    ) -> Outcome | None:
        name = title(text_at(resource, "kind"), namespace_of(resource), name_of(resource))
        name += f" ({trial.destination})"
        if is_emptied(resource, schema):
            self.violations.append(
                f"{name}: all of its {'spec' if 'spec' in resource else 'content'} is lost"
            )
            return None
        reply = scratch.try_create(resource, version)
        if isinstance(reply, Outcome):
            return reply
        if not reply.ok and reason_for(reply) is not Reason.INVALID:
            return scratch.refused(reply)
        if not reply.ok and trial.validates:
            self.violations.append(f"{name}: {reply.message.partition(' is invalid: ')[2] or reply.message}")
        for words in reply.warnings:
            if words.startswith("unknown field") and len(self.pruned) < _ENOUGH_PRUNED:
                self.pruned.setdefault(re.sub(r"\[\d+\]", "[]", words), name)
        return None

    def _try_webhook(self, scratch: Scratch) -> Outcome | None:
        """It cannot convert a resource of the scratch group, but it can be heard to say so."""
        if obstacle := scratch.put(scratch_copy.with_conversion(self.wanted, scratch.payload_id)):
            return obstacle
        probe = {"kind": self.wanted["spec"]["names"]["kind"], "metadata": self.wanted["metadata"]}
        reply = scratch.try_create(probe, scratch_copy.version_for(self.wanted["spec"]["conversion"]))
        if isinstance(reply, Outcome):
            return reply
        if not reply.ok and "conversion webhook for" not in reply.message:
            return scratch.refused(reply)
        if not reply.ok and _NOBODY_THERE.search(reply.message):
            message = "its resources could be read only through a conversion webhook that does not answer"
            return waiting(Reason.WEBHOOK_UNAVAILABLE, f"{message}: {reply.message}")
        self._doubts_webhook = False
        return None

    def _collection(self, version: str) -> str:
        spec = self.live["spec"]
        return Resource(f"{spec['group']}/{version}", spec["names"]["plural"], namespaced=False).collection
