"""Bounds on a payload, far above real use, so that a mistake is refused instead of exhausting the node."""

from typing import NamedTuple

MIB = 1024 * 1024

TOTAL_BYTES = 32 * MIB  # all files or keys together, after gunzip
ENCODED_BYTES = 48 * MIB  # all objects together, as JSON
OBJECTS = 25_000
OBJECT_BYTES = 3 * MIB  # as JSON; the largest request that kube-apiserver reads
DOCUMENT_BYTES = 8 * MIB  # parsed, text can take four times its size
DEPTH = 128
NODES = 500_000  # keys and values in one YAML document or JSON text
ALIAS_BYTES = 8 * MIB  # what expanding aliases may add to the whole payload

# More findings than these would only bury the first, and fill the memory.
REMARKS = 50  # of one sort per document
MESSAGE = 600  # characters
OBJECT_WARNINGS = 10  # that reading adds to the status of one object
PAYLOAD_WARNINGS = 20  # and to that of the run
JOB_FINDINGS = 2_000  # after which the Job keeps only one warning per object

TOO_DEEP = f"nesting is deeper than {DEPTH} levels"


class InputLimits(NamedTuple):
    """The bounds on one kind of input. The defaults are those of a site's payload."""

    subject: str = "the payload"  # what messages call the input
    total_bytes: int = TOTAL_BYTES
    objects: int = OBJECTS
    size: int = DOCUMENT_BYTES  # of one document
    nodes: int = NODES  # in one document

    @property
    def too_many(self) -> str:
        return f"{self.subject} has more than {self.objects:,} objects"

    @property
    def too_long(self) -> str:
        return f"the document is over its limit of {self.size // MIB} MiB; split it into several with ---"

    @property
    def too_wide(self) -> str:
        return f"the document has more than {self.nodes:,} keys and values"


PAYLOAD = InputLimits()
# A hub's Policies and clusters are those of a whole fleet, and only a desk reads them. 10,000 sites with
# 40 kB of their own bring under 400 MiB, and `kubectl get` prints all of that as one document.
HUB = InputLimits(
    subject="the hub's input",
    total_bytes=512 * MIB,
    objects=250_000,
    size=512 * MIB,
    nodes=40_000_000,
)


class PayloadRefusedError(Exception):
    """Nothing of this payload can be used."""
