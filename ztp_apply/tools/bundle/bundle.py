"""From the user's paths to the bundle's files: check, split, pack."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib import resources

import yaml

from ztp_apply.model.objects import SECRET, Json, listing
from ztp_apply.payload import duplicates
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding, Level, Place
from ztp_apply.payload.loader import LoadRules
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.bundle.rules import environment, node, packing
from ztp_apply.tools.bundle.rules.frame import Frame, fitted_job, has_digest
from ztp_apply.tools.bundle.rules.packing import Files
from ztp_apply.tools.bundle.rules.refusal import BundleRefusedError
from ztp_apply.tools.bundle.rules.stalls import ahead_of_every_operator
from ztp_apply.tools.check.check import check
from ztp_apply.tools.inputs.exclusions import Exclusions
from ztp_apply.tools.policies.part import Part
from ztp_apply.tools.policies.unwrap import PolicyUnwrapper

# In deploy/, each is a link to the file at the top of the repository.
_FRAME_FILES = ("00-namespace.yaml", "10-service-account.yaml", "20-cluster-admin.yaml", "job.yaml")


@dataclass(frozen=True)
class Request:
    paths: list[str]
    image: str
    assignments: list[str] = field(default_factory=list)
    exclusions: list[str] = field(default_factory=list)
    image_based: bool = False
    for_hub: bool = False


class Bundler:
    """Each step may raise BundleRefusedError. `findings` holds all else that there is to say so far."""

    def __init__(self, request: Request) -> None:
        self._request = request
        deploy = resources.files(__package__) / "deploy"
        frame = Frame(*(yaml.safe_load((deploy / name).read_bytes()) for name in _FRAME_FILES))
        self._chosen = environment.read_assignments(request.assignments)
        self._variables = frame.variables | environment.DEFAULTS | self._chosen
        self.settings = environment.settings_of(self._variables)
        self._frame = frame.moved_to(self.settings.configmap_namespace)
        self._exclusions = Exclusions(request.exclusions)
        self._policies = PolicyUnwrapper(templates_allowed=False, excluded=self._exclusions.matches)
        self._statuses: node.Statuses = {}
        self.findings: list[Finding] = []
        self.is_secret = False
        self.objects = 0
        if not has_digest(request.image):
            message = (
                "it is named by tag, and a disconnected site mirrors only by digest; use NAME@sha256:..."
            )
            self.findings.append(Finding(Place("--image"), Level.WARNING, message, Code.IMAGE_BY_TAG))

    def files(self) -> Files:
        frame, files = self._frame, Files()
        for name, obj in (
            (packing.NAMESPACE_FILE, frame.namespace),
            (packing.ACCOUNT_FILE, frame.account),
            (packing.BINDING_FILE, frame.binding),
        ):
            if not self._exclusions.matches(obj):
                files |= packing.as_file(name, obj)
        manifests = self._checked()
        if self._request.image_based or self.settings.dry_run:
            split = node.all_in_payload(manifests)
        else:
            split = node.split(manifests, self._statuses, self.settings.namespace or "")
        self.findings += split.notes
        if self.settings.waves:
            self.findings += ahead_of_every_operator(manifests)
        self.objects = len(manifests)
        self._look_for_secrets(manifests)
        for obj in split.installer:
            files |= packing.as_file(packing.node_file_name(obj), obj)
        job = fitted_job(frame.job, self._request.image, self._variables, self.settings, self.is_secret)
        return self._with_payload(files | packing.as_file(packing.JOB_FILE, job), split.payload)

    def _checked(self) -> list[Manifest]:
        namespace = self.settings.namespace or ""
        rules = LoadRules(self.settings.default_options, namespace)
        findings, payload = check(self._request.paths, rules, self.settings.configmap_name, self._rewrite)
        self._variables |= self._policies.settings | self._chosen
        self.settings = environment.settings_of(self._variables)
        # `check` allows one object in several waves, but this Job may not have waves.
        manifests, clashes = duplicates.resolve(payload.manifests, namespace, self.settings.waves)
        self.findings += [
            finding
            for finding in (*findings, *clashes, *self._exclusions.findings())
            if not (finding.code is Code.MANUAL_APPROVAL and self.settings.approve_install_plans)
        ]
        if errors := sum(finding.level is Level.ERROR for finding in self.findings):
            raise BundleRefusedError(
                f"there {'is an error' if errors == 1 else f'are {errors} errors'} above"
            )
        if not (usable := [manifest for manifest in manifests if not manifest.verdict]):
            raise BundleRefusedError(
                "there is no object to ship, and such a site would succeed with nothing done"
            )
        return usable

    def _rewrite(self, items: Iterable[Document | Finding]) -> Iterator[Document | Finding]:
        return self._policies.rewrite(self._not_excluded(items))

    def _not_excluded(self, items: Iterable[Document | Finding]) -> Iterator[Document | Finding]:
        def takes(part: Part) -> bool:
            self._statuses |= node.wanted_status(part.value)
            return self._exclusions.matches(part.value)

        return Part.sifted(items, takes)

    def _look_for_secrets(self, manifests: list[Manifest]) -> None:
        secrets = [
            m
            for m in manifests
            if (m.group_kind == SECRET and not m.options.deletes)
            or (b'"Secret"' in m.encoded and packing.holds_secret(m.body()))
        ]
        if secrets:
            self.is_secret = True
            message = (
                f"{listing([m.title for m in secrets])}: the payload ships as a Secret, "
                "but the bundle itself shows it to whoever can read it, in Git or on the hub"
            )
            self.findings.append(Finding(secrets[0].place, Level.WARNING, message, Code.SECRET_IN_BUNDLE))

    def _with_payload(self, others: Files, objects: list[tuple[int, Json]]) -> Files:
        """Readable if that fits. For the hub, it should also fit a client-side apply."""
        texts, for_hub = packing.payload_texts(objects, self.settings.waves), self._request.for_hub
        fitting = []
        for compressed in (False, True):
            payload = packing.payload_object(texts, self.settings, self.is_secret, compressed)
            files = dict(sorted((others | packing.as_file(packing.PAYLOAD_FILE, payload)).items()))
            if not (excess := packing.excess(files, for_hub)):
                if not for_hub or packing.fits_client_side_apply(files):
                    return files
                fitting.append(files)
        if not fitting:
            raise BundleRefusedError(
                f"even with the payload compressed, {excess}; "
                "leave the largest objects out with --exclude, or deliver the payload in an image"
            )
        message = (
            "the ConfigMap is over 256 KiB: use kubectl apply --server-side, as a plain apply would fail"
        )
        self.findings.append(Finding(Place("--site"), Level.WARNING, message, Code.TOO_LARGE))
        return fitting[0]
