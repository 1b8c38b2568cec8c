"""Says what a run changes in a folder of bundles, each change once however many sites have it.

The old and the new bundle of a site are compared object by object, and field by field. Each changed field
is counted apart, so that one site's own change does not hide among those of all sites, even in the same
object. Fields of one object that change in the very same sites then share a line. No value is ever shown:
any of them may be a credential, and the lines end up in CI logs and reviews.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ztp_apply.model.objects import GroupKind, key_of, kind_of, listing, text_at, title
from ztp_apply.payload import secrets
from ztp_apply.tools.bundle.contents import DamagedBundleError, Shipped
from ztp_apply.tools.output import which_sites, without_site_name

_ABSENT = object()
_FEW_SITES = 5


class BundleChange(NamedTuple):
    """One thing that happens to one site's bundle."""

    action: str  # add, remove, change or move
    subject: str
    detail: str = ""  # the field that changes, or the way that the object moves


class Changes:
    """The changes of one run."""

    def __init__(self) -> None:
        # The key has a placeholder for the site's name. The inner dict has the change as each site has it.
        self._by_site: dict[BundleChange, dict[str, BundleChange]] = defaultdict(dict)

    def __bool__(self) -> bool:
        return bool(self._by_site)

    def add(self, change: BundleChange, site: str = "") -> None:
        """Record a change to a site's bundle or, with no site, to the folder as a whole."""
        key = BundleChange(change.action, *(without_site_name(text, site) for text in change[1:]))
        self._by_site[key][site] = change

    def compare(self, old: Iterable[Shipped], new: Iterable[Shipped], site: str = "") -> None:
        """Record the changes between two bundles whose texts differ."""
        try:
            found = list(_between_bundles(old, new))
        except DamagedBundleError:
            found = [BundleChange("change", "the bundle", "all of it, as the old one cannot be read")]
        for change in found or [BundleChange("change", "the bundle", "only its order, layout or comments")]:
            self.add(change, site)

    def lines(self) -> list[str]:
        """Return a line for each change. Those of the fewest sites come last, where they are seen."""
        details: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
        for key, by_site in self._by_site.items():
            versions = set(by_site.values())
            shown = versions.pop() if len(versions) == 1 else key
            details[shown.action, shown.subject, tuple(filter(None, by_site))].append(shown.detail)
        lines = []
        for action, subject, sites in sorted(details, key=lambda line: -len(line[2])):
            detail = listing(list(filter(None, details[action, subject, sites])))
            what = f"{subject}: {detail}" if detail else subject
            lines.append(f"{action} {what}{which_sites(sites, _FEW_SITES)}")
        return lines


def _between_bundles(old: Iterable[Shipped], new: Iterable[Shipped]) -> Iterator[BundleChange]:
    old_copies = _by_identity(old)
    new_copies = _by_identity(new)
    for identity in new_copies | old_copies:
        before = old_copies.get(identity, [])
        after = new_copies.get(identity, [])
        kind, namespace, name = identity
        subject = title(kind.kind, namespace, name or "(any)")
        for was, now in _paired(before, after):
            if was and now and was.destination != now.destination:
                yield BundleChange("move", subject, f"from {was.destination} to {now.destination}")
            copy = now or was
            assert copy
            has_copies = len(before) > 1 or len(after) > 1
            named = f"{subject} for {copy.destination}" if has_copies else subject
            if not was:
                yield BundleChange("add", named)
            elif not now:
                yield BundleChange("remove", named)
            else:
                yield from (
                    BundleChange("change", named, path) for path in _changed_fields(was.obj, now.obj, "")
                )


def _by_identity(bundle: Iterable[Shipped]) -> dict[tuple[GroupKind, str, str], list[Shipped]]:
    """Group the copies of each object. It can be in several waves, and go to the installer too."""
    copies = defaultdict(list)
    for shipped in bundle:
        copies[kind_of(shipped.obj), *key_of(shipped.obj)].append(shipped)
    return copies


def _paired(before: list[Shipped], after: list[Shipped]) -> Iterator[tuple[Shipped | None, Shipped | None]]:
    """Pair each new copy of an object with the old one that it most likely stems from."""
    left = list(before)
    unpaired = list(after)
    criteria: tuple[Callable[[Shipped, Shipped], bool], ...] = (
        lambda was, now: was.destination == now.destination and was.obj is now.obj,
        lambda was, now: was.destination == now.destination,
        lambda was, now: True,
    )
    for is_match in criteria:
        waiting = unpaired
        unpaired = []
        for now in waiting:
            index = next((index for index, was in enumerate(left) if is_match(was, now)), None)
            if index is None:
                unpaired.append(now)
            else:
                yield left.pop(index), now
    yield from ((None, now) for now in unpaired)
    yield from ((was, None) for was in left)


def _changed_fields(old: Any, new: Any, path: str) -> Iterator[str]:
    """Yield the path of each field that differs. In a Secret, even the keys are not named."""
    if old is new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        is_secret = secrets.is_secret(old) or secrets.is_secret(new)
        for key in new | old:
            inner = f"{path}.{key}" if path else key
            fields = _changed_fields(old.get(key, _ABSENT), new.get(key, _ABSENT), inner)
            if not is_secret or key == "metadata":
                yield from fields
            elif any(fields):
                yield inner
    elif isinstance(old, list) and isinstance(new, list):
        yield from _changed_entries(old, new, path)
    elif type(old) is not type(new) or old != new:  # In Python, True equals 1.
        yield path


def _changed_entries(old: list[Any], new: list[Any], path: str) -> Iterator[str]:
    """Know entries by their names if they have them, as an index changes with every entry before it."""
    old_named = _by_name(old)
    new_named = _by_name(new)
    if old_named and new_named:
        for name in new_named | old_named:
            inner = f"{path}[name={name}]"
            yield from _changed_fields(old_named.get(name, _ABSENT), new_named.get(name, _ABSENT), inner)
        if [name for name in old_named if name in new_named] != [n for n in new_named if n in old_named]:
            yield f"the order of {path}"
    elif len(old) == len(new):
        for index, entry in enumerate(new):
            yield from _changed_fields(old[index], entry, f"{path}[{index}]")
    else:
        yield path


def _by_name(entries: list[Any]) -> dict[str, Any]:
    """Return the entries by name, or nothing unless each has a name of its own."""
    named = {text_at(entry, "name"): entry for entry in entries}
    return named if len(named) == len(entries) and "" not in named else {}
