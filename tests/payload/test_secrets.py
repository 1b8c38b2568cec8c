"""A Secret's values appear in no output, however the Secret is malformed or its values are echoed."""

import base64
import json
import string
import sys
from random import Random
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab import objects as o
from tests.tools.bundles import check
from tests.tools.policies import policy
from ztp_apply.model import redact
from ztp_apply.tools.output import Shared

# @ is the value. `check` must find each of these.
SLIPS = [
    "SECTION: {password:@}",
    "SECTION: {password=@, user: YQ==}",
    "SECTION: {password:@, password:@}",
    "SECTION: {password:@, password:@}\nSECTION: {}",
    "SECTION: {password: YQ==,@}",
    "SECTION: {password: YQ==,@,@}",
    "SECTION: {password @: $name}",
    "SECTION: {'password:@{{hub x hub}}': YQ==}",
    "SECTION: {config.yaml: {password: @}}",
    "SECTION: {password: {@}}",
    "SECTION: {password: {@: $name, @: <no value>}}",
    "SECTION: {password: {labels: {matchLabels: {'@ $x': 1}}}}",
    "SECTION: {password: [@]}",
    "SECTION:\n  password:@",
    "SECTION:\n- password: @",
    "SECTION:\n  password: *@",
    "SECTION:\n  password: !!int x@",
    "SECTION:\n  password: '@",
    "SECTION:\n  password: @: x",
    "SECTION:\n  ? @",
    "SECTION:\npassword: @",
    "SECTION:\npassword:@: x",
    "  SECTION: {password:@}",
    "  password:@:",
    "    password:@",
    "type: Opaque\n  password:@",
    "stringdata: {password:@}",
    "stringdata: {password:@: $name}",
    "data: {password: '@!'}",
]
WRAPPINGS = [
    lambda text: text,
    lambda text: "apiVersion: v1\nkind: List\nitems:\n- " + text.replace("\n", "\n  "),
    lambda text: (
        "apiVersion: v1\nkind: SecretList\nitems:\n- " + text.split("\n", 2)[2].replace("\n", "\n  ")
    ),
    lambda text: text.replace("kind: Secret", "kind: secret"),
]


def malformed_secrets(seed, namespace, folder):
    """Writes one file per slip, and returns the value in each."""
    random, values = Random(seed), {}
    for index, slip in enumerate([*SLIPS, "SECTION: {pin: @}"]):
        is_number = "pin" in slip
        letters = random.choices(
            "123456789" if is_number else string.ascii_letters, k=random.choice([5, 9, 18])
        )
        value = "".join(letters) if is_number else "Q" + "".join(letters[1:])
        body = slip.replace("SECTION", random.choice(["data", "stringData"])).replace("@", value)
        text = f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: s{index}\n  namespace: {namespace}\n{body}"
        (folder / f"s{index}.yaml").write_text(random.choices(WRAPPINGS, [5, 2, 2, 1])[0](text))
        values[f"s{index}.yaml"] = value
    return values


def shown(values, output):
    return [v for v in values.values() if v in output or base64.b64encode(v.encode()).decode() in output]


@pytest.mark.parametrize("seed", range(8))
def test_check_finds_each_slip_and_shows_no_value(tmp_path, seed):
    values = malformed_secrets(seed, "ns", tmp_path)
    findings, _ = check(tmp_path)
    assert {finding.place.source.rpartition("/")[2] for finding in findings} == set(values)
    assert shown(values, "\n".join(Shared(finding).as_line() for finding in findings)) == []


@pytest.mark.parametrize(("seed", "mode"), [(0, "keep"), (1, "fail"), (2, "merge")])
def test_the_job_shows_no_value(site, api, ns, tmp_path, seed, mode):
    values = malformed_secrets(seed, ns, tmp_path)
    for index in range(seed % 2, len(values), 1 if mode == "merge" else 2):
        api.create(o.obj("v1", "Secret", f"s{index}", ns, stringData={"password": "live"}))
    settings = {"ZTP_ON_EXISTING": mode, "ZTP_LOG_LEVEL": "debug", "ZTP_REJECT_TIMEOUT": "0s"}
    job = site.start(ZTP_MANIFEST_DIR=tmp_path, **settings).exits(1)
    assert len(job.status["objects"]) == len(values)
    assert shown(values, job.log + json.dumps(job.result) + job.termination_message) == []


def test_a_finding_about_a_policy_shows_no_slipped_value(tmp_path):
    secret = o.obj("v1", "Secret", "s", "ns", stringData={"password:hunter2": "$ocm_encrypted:eA=="})
    (tmp_path / "in.yaml").write_text(o.to_yaml(policy(secret)))
    (finding,), _ = check(tmp_path)
    assert (finding.code, "hunter2" in finding.message) == ("PolicyEncrypted", False)


SPELLINGS = [
    str,
    json.dumps,
    lambda text: json.dumps(json.dumps(text, ensure_ascii=False)),
    lambda text: json.dumps(text, ensure_ascii=False).replace("<", r"\u003c").replace("&", r"\u0026"),
    lambda text: quote(text, safe=""),
    lambda text: repr(text.encode()),
    lambda text: base64.b64encode(text.encode()).decode(),
]
words = st.text('QXZ"\\/<&%41 \t\u00e9\u0436\U0001f600', max_size=90).map("QXZQXZ{}ZXQ".format)


@given(st.lists(words | st.just("QZ"), min_size=1, max_size=3).filter(lambda lines: lines != ["QZ"]))
def test_a_value_is_masked_in_every_spelling(lines):
    value = "\n".join([*lines, "QXZQXZ"])
    redact.remember_secret({"stringData": {"key": value}})
    for spell in SPELLINGS:
        masked = redact.scrub(f"before-{spell(value)}-after")
        assert masked.startswith("before-")
        assert masked.endswith("-after")
        assert not set("QXZ") & set(masked)


def test_a_short_value_is_masked_only_in_messages_about_its_own_secret():
    secret = {"stringData": {"user": "admin"}}
    redact.remember_secret(secret)
    assert redact.scrub("cluster-admin") == "cluster-admin"
    assert (
        redact.scrub('"admin" of administrators', redact.secret_values(secret))
        == '"[redacted]" of administrators'
    )


def test_a_schema_that_describes_a_secret_has_no_words_masked(tmp_path):
    fields = {"kind": {"enum": ["Secret"]}, "stringData": {"type": "object"}, "name": {"type": "string"}}
    resource = o.widget("a.b", "w", "ns", spec={"stringData": {"password": "hunter2"}})
    (tmp_path / "in.yaml").write_text(o.to_yaml(o.crd("a.b", schema=o.spec_schema(fields)), resource))
    check(tmp_path)
    assert (
        redact.scrub("the object wants a string, not hunter2") == "the object wants a string, not [redacted]"
    )


def test_the_work_of_masking_does_not_grow_with_the_number_of_secrets():
    def steps_after(count):
        for n in range(count):
            redact.remember(f"password-{n:05}-of-a-site")
        steps, earlier = [], sys.gettrace()

        def trace(*_):
            steps.append(1)
            return trace

        sys.settrace(trace)
        try:
            masked = redact.scrub('namespaces "password-store" not found: password-00007-of-a-site')
        finally:
            sys.settrace(earlier)
        assert masked == 'namespaces "password-store" not found: [redacted]'
        return len(steps)

    assert steps_after(100) * 2 > steps_after(10_000)
