"""Bounds on a payload, far above real use, so that a mistake is refused instead of exhausting the node."""

MIB = 1024 * 1024

TOTAL_BYTES = 32 * MIB  # all files or keys together, after gunzip
OBJECTS = 25_000
DEPTH = 128
NODES = 500_000  # keys and values in one YAML document or JSON text
ALIAS_BYTES = 8 * MIB  # what expanding aliases may add to the whole payload
REMARKS = 50  # findings of one sort per document; more would only bury the first
OBJECT_WARNINGS = 10  # that reading adds to the status of one object
PAYLOAD_WARNINGS = 20  # and to that of the run

TOO_MANY = f"the payload has more than {OBJECTS:,} objects"
TOO_DEEP = f"nesting is deeper than {DEPTH} levels"
TOO_WIDE = f"the document has more than {NODES:,} keys and values"


class PayloadRefusedError(Exception):
    """Nothing of this payload can be used."""
