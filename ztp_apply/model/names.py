"""Kubernetes' rules for names, keys and label values, and hints for names that are mistyped."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(_LABEL)
_SUBDOMAIN = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_WORD = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?")
_DATA_KEY = re.compile(r"(?!\.$|\.\.)[-._A-Za-z0-9]{1,253}")

DATA_KEY_RULE = "use letters, digits, '-', '_' and '.'"
SERVER_OWNED_METADATA = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    }
)
METADATA_FIELDS = SERVER_OWNED_METADATA | {
    "annotations",
    "finalizers",
    "generateName",
    "labels",
    "name",
    "namespace",
    "ownerReferences",
}


def is_data_key(text: str) -> bool:
    """Return True if the text can be a key of a ConfigMap or a Secret."""
    return bool(_DATA_KEY.fullmatch(text))


def is_dns_label(text: str) -> bool:
    return len(text) <= 63 and bool(_DNS_LABEL.fullmatch(text))


def is_dns_subdomain(text: str) -> bool:
    return len(text) <= 253 and bool(_SUBDOMAIN.fullmatch(text))


def is_path_segment(text: str) -> bool:
    """Return True if the text passes the loosest rule for a name. Any other would address another URL."""
    return text not in ("", ".", "..") and "/" not in text and "%" not in text


@lru_cache(maxsize=256)  # A payload has few different ones.
def is_api_version(text: str) -> bool:
    group, slash, version = text.rpartition("/")
    return is_dns_label(version) and (not slash or is_dns_subdomain(group))


def is_label_key(text: str) -> bool:
    prefix, slash, word = text.rpartition("/")
    return bool(word) and is_label_value(word) and (not slash or is_dns_subdomain(prefix))


def is_label_value(text: str) -> bool:
    return not text or (len(text) <= 63 and bool(_WORD.fullmatch(text)))


def typo_of(word: str, choices: Iterable[str]) -> str:
    """Return the choice that differs from the word by one slip, or an empty string.

    A slip is the wrong case, or a letter that is lost, added, changed or swapped.
    """

    def slips(text: str) -> set[str]:
        """Return the text in lower case, whole and with each letter left out in turn."""
        return {text.lower(), *((text[:n] + text[n + 1 :]).lower() for n in range(len(text)))}

    own = slips(word)
    return min((choice for choice in choices if choice != word and own & slips(choice)), default="")


def suggestion(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """Return "; did you mean ...?" to end a message about an unknown name, or nothing if none is close."""
    by_folded = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_folded, n=1, cutoff=cutoff)
    return f"; did you mean {by_folded[close[0]]}?" if close else ""
