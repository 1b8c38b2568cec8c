"""What a reply means, as a table."""

import pytest

from ztp_apply.kube.rules.replies import Reply, may_hide_existing, reason_for


@pytest.mark.parametrize(
    ("status", "message", "reason", "worth_a_look"),
    [
        (404, 'namespaces "x" not found', "NamespaceMissing", False),
        (404, None, "KindNotServed", False),
        (403, 'widgets is forbidden: User "u" cannot create resource "widgets"', "Forbidden", True),
        (403, "create not allowed while custom resource definition is terminating", "KindTerminating", False),
        (405, "create not allowed while custom resource definition is terminating", "KindTerminating", False),
        (403, "x is forbidden: exceeded quota: q, requested: count/x=1", "QuotaExceeded", True),
        (403, "pods is forbidden: error looking up service account ns/default", "DependencyMissing", True),
        (403, 'pods "p" is forbidden: violates PodSecurity "restricted"', "AdmissionDenied", True),
        (
            422,
            "x is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request",
            "AdmissionDenied",
            True,
        ),
        (404, 'admission webhook "w" denied the request: namespaces "x" not found', "AdmissionDenied", True),
        (500, 'Internal error occurred: failed calling webhook "w": timeout', "WebhookUnavailable", True),
        (500, "resourceVersion should not be set on objects to be created", "Invalid", True),
        (500, "conversion webhook for a.b/v1, Kind=W failed: Post: EOF", "WebhookUnavailable", True),
        (400, 'W cannot be handled as a W: strict decoding error: unknown field "a"', "UnknownField", False),
        (500, "etcdserver: request is too large", "Invalid", True),
        (500, "etcdserver: request timed out", "ServerError", True),
        (422, 'x is invalid: Invalid value: "failed calling webhook "w""', "Invalid", True),
        (400, "cannot unmarshal number into Go struct field", "Invalid", True),
        (400, None, "ServerError", True),
        (409, "already exists", "Conflict", True),
        (401, "Unauthorized", "Unauthorized", False),
        (429, None, "Throttled", False),
        (503, None, "ServerError", False),
        (0, None, "ServerUnreachable", False),
    ],
)
def test_replies_are_classified_by_cause(status, message, reason, worth_a_look):
    reply = Reply(status, {"kind": "Status", "message": message}) if message else Reply(status, text="plain")
    assert (reason_for(reply), may_hide_existing(reply)) == (reason, worth_a_look)
