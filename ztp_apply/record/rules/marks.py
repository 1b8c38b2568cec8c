"""What the record holds: one mark for each key, where a key stands for a manifest's identity and content.

A key does not depend on the manifest's file, line or wave, nor on the rest of the payload. So a corrected
payload keeps the marks of all that has not changed. A manifest has these keys:

- Its write: the object, and the fields or the deletion that the manifest declares.
- Its wait: the write, and what is awaited after it. Without a wait this is the same key.
- Its position, for a merge that follows other merges of the object.
- Its create, for an object that does not last. All the object's copies share this one.
- Its run, for a Job or a Pod: the object and its spec. All copies up to a deletion share this one.

The keys are stored, so how they are computed must never change.
"""

import hashlib
import json
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from ztp_apply.model.kinds import CLUSTER_SCOPED, is_built_in
from ztp_apply.model.objects import Json, annotations_of, with_metadata
from ztp_apply.model.options import DEPLOY_WAVE, OnMissing
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Plan

_KEY_LENGTH = 10  # That is 60 bits.

Select = Callable[[Iterable[Manifest]], list[Manifest]]  # It keeps the copies for this cluster's version.


class Stage(StrEnum):
    # Of a write or a wait:
    BEGUN = "begun"  # Its wave has begun.
    DONE = "done"
    SPENT = "spent"  # The wait is done, and a later wave takes away the object that it has found.
    # Of a run, or of a create until it is DONE:
    SENT = "sent"  # The create may have gone out.
    # Of a run:
    REFUSED = "refused"  # The Job has not run: its create was refused, or a removal has undone it.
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
        self._nameless = [manifest for manifest in plan.manifests if not (manifest.name or manifest.verdict)]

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

    def of_position(self, manifest: Manifest) -> str | None:
        """Return the key of a merge that follows other merges, whatever it declares; None for any other.

        If a correction changes all merges of an object, this still tells that a later one had begun.
        """
        if not manifest.options.on_existing.merges or manifest.options.deletes:
            return None
        position = sum(copy.options.on_existing.merges for copy in self._earlier(manifest))
        return digest("position", self._identity(manifest), position) if position else None

    def of_create(self, manifest: Manifest) -> str:
        return digest("create", self._identity(manifest))

    def of_run(self, manifest: Manifest, select: Select = list) -> str:
        """Return the key of the Job or Pod itself. One that is deleted and declared again is a new run."""
        *earlier_lives, life = self._lives(manifest, select)
        creator = _creator(life) or life[0]
        spec = creator.body().get("spec")
        twins = sum((_creator(other) or other[0]).body().get("spec") == spec for other in earlier_lives)
        name = creator.name or self.of_wait(creator)
        return digest("run", creator.kind, self._plan.namespace_of(creator), name, spec, twins)

    def creator_of(self, manifest: Manifest, select: Select = list) -> Manifest | None:
        """Return the copy that creates this manifest's object, or None if somebody else does."""
        return _creator(self._lives(manifest, select)[-1])

    def _lives(self, manifest: Manifest, select: Select) -> list[list[Manifest]]:
        """Split the object's copies, up to this one, at each deletion."""
        earlier = self._earlier(manifest) if manifest.name else []
        copies = select(copy for copy in earlier if copy.can_apply_with(manifest))
        groups = groupby([*copies, manifest], key=lambda copy: copy.options.deletes)
        return [list(life) for is_deletion, life in groups if not is_deletion]

    def _earlier(self, manifest: Manifest) -> list[Manifest]:
        turn = self._plan.turn_of(manifest)
        copies = self._plan.copies(manifest, is_namespaced=True) if manifest.name else self._nameless
        return [copy for copy in copies if self._plan.turn_of(copy) < turn]

    def _identity(self, manifest: Manifest) -> object:
        """Return the object's identity. ZTP_NAMESPACE counts only for a kind that surely has a namespace."""
        kind = manifest.group_kind
        is_namespaced = is_built_in(kind.group) and kind not in CLUSTER_SCOPED
        return kind, (
            self._plan.namespace_of(manifest) if is_namespaced else manifest.namespace,
            manifest.name,
        )

    def _content(self, manifest: Manifest) -> str:
        if manifest.row not in self._contents:
            options = manifest.options
            identity = self._identity(manifest)
            if options.deletes:  # Nothing else in a deletion's manifest has a meaning.
                self._contents[manifest.row] = digest("delete", identity, manifest.is_removal)
            else:
                how = options.on_existing, options.on_missing, options.replace
                self._contents[manifest.row] = digest("write", identity, _without_place(manifest.body()), how)
        return self._contents[manifest.row]


def _without_place(body: Json) -> Json:
    """Return the body without its namespace and its wave, which the key treats apart or not at all."""
    annotations = {key: text for key, text in annotations_of(body).items() if key != DEPLOY_WAVE}
    return with_metadata(body, namespace=None, annotations=annotations)


def _creator(life: list[Manifest]) -> Manifest | None:
    return next((copy for copy in life if copy.options.on_missing is OnMissing.CREATE), None)
