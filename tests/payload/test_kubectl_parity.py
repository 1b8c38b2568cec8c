"""The loader against the lab's kubectl: for any text that kubectl accepts, the same objects."""

import json
import random
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lab import objects as o
from tests.payload.test_loader import ONLY_WARNS
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.sources import Source

HEAD = "apiVersion: parity.example.com/v1\nkind: Widget\nmetadata:\n  name: w\n"
JSON_HEAD = '{"apiVersion": "parity.example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, '

SCALARS = """
y Y n N yes No ON off oN tRue ~ null Null nULL 2024-01-01 2024-01-01T10:00:00Z 2024-13-45 0x_ 0b_ 12:30
1:30:00 52:54:00:12:34:56 00:11:22:33:44:55 0000:51:00.0 0000:3b:00.1 1e3 1.0e3 1e-3 1e-7 1234e56 -.5 +.5
.5 .5e3 .5_5 ._5 1_000 1__0 _1 1_ +_1 0o17 0O17 017 08 089 0.1 00.1 0644 0x1F 0X1F -0x1F 0b11 -0b11 0b-1
0b2 1.0 1. 1.0e+3 4.10 -0 -0.0 +1 = << 1e999 1e21 1e20 123456789.123456789 9007199254740993
9007199254740993.0 3.14159265358979 9223372036854775807 9223372036854775808 -9223372036854775809
18446744073709551616 0xFFFFFFFFFFFFFFFF 0x1p3 1,000 1000000.0 100000.5 0.0001 0.00001 1e39 .inf -.INF
.nan Infinity NaN 1.2.3 +.inf ٣ 1e+ --1 0777777777777777777777777
""".split()  # noqa: SIM905
TAGGED = [
    "!!binary aGk=",
    "!!binary /+Ka",
    "!!set {a, b}",
    "!!omap [a: 1]",
    "!foo bar",
    "!foo 1",
    "! 12",
    "!!str 1",
]
TAGGED += ["!!int '0x10'", "!!float 1", "!!bool yes", "!!null ''", "!!timestamp 2024-01-01", "9" * 5000]
BODIES = [
    *(f"spec: {text}\n" for text in TAGGED),
    "spec: {1: a, true: b}\n",
    "spec: {a: 1, a: 2}\n",
    "x: &x {a: 1, b: 1}\nspec: {a: 2, <<: *x, b: 2}\n",
    "x: &x {a: 1}\nz: &z {a: 2, b: 2}\nspec: {<<: [*x, *z]}\n",
    "spec: {'<<': {a: 1}}\n",
    "a: &x 1\nb: &x 2\nspec: *x\n",
    "a: &x [&x 1]\nspec: *x\n",
    "a: &k 1.50\nspec: {*k : v}\n",
    "spec: |\n  no final newline",
    "spec: |+\n  kept\n\n\n---\n# nothing\n",
    "spec: >\n  folded\n  text\n\n  more\n",
    'spec: "\\x00\\e\\N\\u00e9\\U0001F600\\\n  continued"\n',
    "spec: 'it''s\n  two lines'\n",
    "spec:\n  ? complex\n  : value\n",
    "spec:\n- a\n-\n- [b, {c: }]\n",
    "spec: a\u2028 b\n",
    "spec: a # comment\n...\n",
    "spec: [a:b, {c:d}, e: f]\n",
    "spec: caf\u00e9 \U0001f600\n",
    "spec:\ta\tb\n",
]
TEXTS = [
    *((HEAD + body).encode() for body in BODIES),
    f"---\n# only a comment\n---\n{HEAD}--- # a remark\n\n---\n{HEAD.replace(': w', ': x')}---".encode(),
    f"null\n---\n{HEAD}".encode(),
    f"{HEAD}spec: |\n  a\n  b\n".replace("\n", "\r\n").encode("utf-8-sig"),
    f"{HEAD}spec: |\n  a\n  b\n".replace("\n", "\r").encode(),
    f"--- # site\n{HEAD}".replace("\n", "\r").encode(),
    f"{HEAD}spec: |\n  a\n  b\n".replace("\n", "\r\r\n").encode(),
    f"{HEAD}spec: \u00e9\n".encode("utf-16"),
    f"\ufeff{HEAD}spec: \u00e9\n".encode("utf-16-be"),
    f"{HEAD}spec: caf\u00e9\n".encode("latin-1"),
    (
        JSON_HEAD
        + '"spec": [1e3, 1e-07, 1.0, -0, 12345678901234567890, "\\ud83d\\ude00", "\\ud83d", "\x7f", "\\/"]}'
    ).encode(),
    ("\t" + JSON_HEAD + f'"spec": {{"{"k" * 1100}": 1, "a": 1, "a": 2}}}}').encode(),
    (JSON_HEAD + '"spec": 1}' + JSON_HEAD.replace('"w"', '"x"') + '"spec": 2}').encode(),
    (JSON_HEAD + '"spec": 1}\n---\n' + JSON_HEAD.replace('"w"', '"x"') + '"spec": 1e3}').encode(),
    (JSON_HEAD + '"spec": [NaN, yes,]}').encode(),
    b"{apiVersion: parity.example.com/v1, kind: Widget, metadata: {name: w}, spec: 0o17}",
    b"apiVersion: v1\nkind: List\nitems:\n- " + HEAD.replace("\n", "\n  ").encode(),
    b"apiVersion: parity.example.com/v1\nkind: WidgetList\nitems:\n- metadata: {name: w}\n  spec: on\n",
]


def json_stream(text):
    decoder, text = json.JSONDecoder(), text.lstrip()
    while text:
        value, end = decoder.raw_decode(text)
        yield from value.get("items", [value])
        text = text[end:].lstrip()


def kubectls(plane, data):
    """What kubectl reads, without a server; None if it refuses the text."""
    result = plane.kubectl(
        "patch", "--local", "-f", "-", "--type=merge", "-p", "{}", "-o", "json", stdin=data
    )
    assert not result.returncode or re.search(rb"error (parsing|converting)|unable to decode", result.stderr)
    return None if result.returncode else list(json_stream(result.stdout.decode()))


def ours(data):
    manifests = load([Source("input", data)], LoadRules(ONLY_WARNS)).manifests
    return (
        None
        if any(manifest.verdict for manifest in manifests)
        else [manifest.body() for manifest in manifests]
    )


def exactly(value):
    """So that 1, 1.0 and true are three things. Past 64 bits the server reads every number as a float."""
    as_stored = json.loads(
        json.dumps(value), parse_int=lambda text: int(text) if -(2**63) <= int(text) < 2**63 else float(text)
    )
    return json.dumps(as_stored, sort_keys=True, indent=1)


def assert_same_where_accepted(plane, bodies):
    """One kubectl run for all. It prints those that it accepts, unless one breaks the stream."""
    texts = {f"w{n}": (HEAD.replace(": w", f": w{n}") + body).encode() for n, body in enumerate(bodies)}
    readable = {name: text for name, text in texts.items() if ours(text) is not None}
    assert exactly(kubectls(plane, b"---\n".join(readable.values()))) == exactly(
        [ours(t)[0] for t in readable.values()]
    )
    return [text for name, text in texts.items() if name not in readable]


@pytest.mark.parametrize("data", TEXTS, ids=lambda data: ascii(data.removeprefix(HEAD.encode())[-40:]))
def test_a_table_of_texts(plane, data):
    expected = kubectls(plane, data)
    assert expected
    assert exactly(ours(data)) == exactly(expected)


def test_a_table_of_scalars_as_values_and_as_keys(plane):
    bodies = [f"spec: {text}\n" for text in SCALARS] + [f"spec:\n  {text}: v\n" for text in SCALARS]
    refused = assert_same_where_accepted(plane, bodies)
    assert refused
    assert [text for text in refused if kubectls(plane, text)] == []


@pytest.mark.parametrize("seed", range(3))
def test_seeded_scalars(plane, seed):
    rng = random.Random(seed)
    pieces = [*"0123456789" * 2, *"00..__++--eExXoObB:aF", "0x", "0b", "0o", "e+", "e-", "99999", "123456789"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 7))) for _ in range(2500)]
    texts = [text for text in texts if text != "-" and not text.endswith(":")]
    refused = assert_same_where_accepted(plane, [f"spec:\n  {text}: {text}\n" for text in texts])
    assert [text for text in refused if kubectls(plane, text)] == []


leaves = (
    st.sampled_from(SCALARS[:40])
    | st.text()
    | st.integers(-(2**63), 2**64 - 1)  # kubectl refuses others under a !!int tag
    | st.floats(-1e30, 1e30)
    | st.booleans()
    | st.none()
)
keys = st.text(st.characters(codec="utf-8"), max_size=6).map("k{}".format)
values = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4)
)
styles = st.fixed_dictionaries(
    {
        "default_flow_style": st.sampled_from([False, None]),
        "default_style": st.sampled_from([None, "'", '"', "|", ">"]),
        "allow_unicode": st.booleans(),
        "width": st.integers(10, 100),
        "line_break": st.sampled_from(["\n", "\r\n"]),
    }
)


@settings(max_examples=60)
@given(st.lists(values, min_size=1, max_size=8), styles, st.booleans())
def test_seeded_documents(plane, specs, style, as_json):
    documents = [
        o.widget("parity.example.com", f"w{n}", None, spec=spec, again=spec) for n, spec in enumerate(specs)
    ]
    if as_json:
        text = "\n".join(
            json.dumps(document, ensure_ascii=not style["allow_unicode"]) for document in documents
        )
    else:
        text = yaml.safe_dump_all(documents, **style)
    expected = kubectls(plane, text.encode())
    assert expected, f"kubectl refuses {text!r}"
    assert exactly(ours(text.encode())) == exactly(expected)


@pytest.mark.parametrize("body", ['spec: "it\\\'s"', "spec: {k: x:}"])
def test_the_documented_differences_are_errors_and_never_another_value(plane, body):
    data = (HEAD + body).encode()
    assert (bool(kubectls(plane, data)), ours(data)) == (True, None)


def test_what_is_stored_equals_what_kubectl_create_stores(site, plane, api, ns, tmp_path):
    """Both while the CRD is brand new and after, as the Job uses another request for each."""
    lines = [
        f"  v{n}: {text}"
        for n, text in enumerate([*SCALARS, *TAGGED])
        if ours(f"{HEAD}spec: {text}".encode())
    ]
    head = f"apiVersion: {site.group}/v1\nkind: Widget\nmetadata:\n  name: %s\n  namespace: {ns}\nspec:\n"
    groups = {
        "with-nulls": lines,
        "without": [line for line in lines if not ("~" in line or "null" in line.lower())],
    }

    def write(prefix):
        (tmp_path / "in.yaml").write_text(
            "\n---\n".join(head % f"{prefix}-{name}" + "\n".join(g) for name, g in groups.items())
        )

    write("early")
    job = site.start(ZTP_MANIFEST_DIR=tmp_path)
    job.reaches("Waiting", times=len(groups))
    api.create(o.crd(site.group))
    job.exits(0)
    write("kubectl")
    plane.kubectl("create", "-f", tmp_path / "in.yaml").check_returncode()
    write("late")
    site.start(ZTP_MANIFEST_DIR=tmp_path).exits(0)
    stored = {
        widget["metadata"]["name"]: exactly(widget["spec"])
        for widget in api.list(f"{site.group}/v1", "Widget", ns)
    }
    for name in groups:
        assert stored[f"early-{name}"] == stored[f"late-{name}"] == stored[f"kubectl-{name}"]
