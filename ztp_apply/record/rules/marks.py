"""What the record holds: one mark for each key, where a key stands for a manifest's identity and content.

A key does not depend on the manifest's file, line or wave, nor on the rest of the payload. So a corrected
payload keeps the marks of all that has not changed. A manifest has up to three keys:

- Its write: the object, and the fields or the deletion that the manifest declares.
- Its wait: the write, and what is awaited after it. Without a wait this is the same key.
- Its run, for a Job or a Pod: the object and its spec. All copies up to a deletion share this one.

The keys are stored, so how they are computed must never change.
"""

import hashlib
import json
from base64 import urlsafe_b64encode
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from ztp_apply.model.objects import with_metadata
from ztp_apply.model.options import OnMissing
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Plan

_KEY_LENGTH = 10  # That is 60 bits.


class Stage(StrEnum):
    # Of a write or a wait:
    BEGUN = "begun"  # Its wave has begun.
    DONE = "done"
    SPENT = "spent"  # The wait is done, and a later wave takes away the object that it has found.
    # Of a run:
    SENT = "sent"  # The create may have gone out.
    REFUSED = "refused"  # The server has refused the create, so the Job has not run.
    CREATED = "created"
    FINISHED = "finished"
    FAILED = "failed"


class Mark(NamedTuple):
    stage: Stage
    # Only for a run whose end is not known yet:
    since: str = ""  # A resourceVersion from which the server can replay the Job's events.
    sent_at: int = 0  # By the server's clock.


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()[:_KEY_LENGTH]


class Keys:
    """Computes the keys of one payload's manifests. Any thread may ask."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._contents: dict[int, str] = {}

    def of_write(self, manifest: Manifest) -> str:
        """Return the write's key. Equal copies in several waves, such as two deletions, are numbered."""
        content = self._content(manifest)
        twins = sum(self._content(copy) == content for copy in self._earlier(manifest))
        return digest(content, twins) if twins else content

    def of_wait(self, manifest: Manifest) -> str:
        if manifest.name and not manifest.is_awaited:
            return self.of_write(manifest)
        options = manifest.options
        wait = options.wait, options.wait_condition, float(options.soak), manifest.declared_status()
        return digest("wait", self.of_write(manifest), wait)

    def of_run(self, manifest: Manifest) -> str:
        """Return the key of the Job or Pod itself. One that is deleted and declared again is a new run."""
        *earlier_lives, life = self._lives(manifest)
        creator = _creator(life) or life[0]
        spec = creator.body().get("spec")
        twins = sum((_creator(other) or other[0]).body().get("spec") == spec for other in earlier_lives)
        name = creator.name or self.of_wait(creator)
        return digest("run", creator.kind, self._plan.namespace_of(creator), name, spec, twins)

    def creator_of(self, manifest: Manifest) -> Manifest | None:
        """Return the copy that creates this manifest's object, or None if somebody else does."""
        return _creator(self._lives(manifest)[-1])

    def _lives(self, manifest: Manifest) -> list[list[Manifest]]:
        """Split the object's copies, up to this one, at each deletion."""
        copies = [copy for copy in self._earlier(manifest) if copy.can_apply_with(manifest)]
        groups = groupby([*copies, manifest], key=lambda copy: copy.options.deletes)
        return [list(life) for is_deletion, life in groups if not is_deletion]

    def _earlier(self, manifest: Manifest) -> list[Manifest]:
        turn = self._plan.turn_of(manifest)
        copies = self._plan.copies(manifest, is_namespaced=True)
        return [copy for copy in copies if self._plan.turn_of(copy) < turn]

    def _content(self, manifest: Manifest) -> str:
        if manifest.row not in self._contents:
            options = manifest.options
            identity = manifest.group_kind, self._plan.key_of(manifest)
            if options.deletes:  # Nothing else in a deletion's manifest has a meaning.
                self._contents[manifest.row] = digest("delete", identity, manifest.is_removal)
            else:
                body = with_metadata(manifest.body(), namespace=None)
                how = options.on_existing, options.on_missing, options.replace
                self._contents[manifest.row] = digest("write", identity, body, how)
        return self._contents[manifest.row]


def _creator(life: list[Manifest]) -> Manifest | None:
    return next((copy for copy in life if copy.options.on_missing is OnMissing.CREATE), None)
