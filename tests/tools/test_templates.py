"""Hub templates: the value that ACM gives, or an error."""

import json
import random
from functools import partial

import pytest
import yaml

from tests.lab import hub
from tests.lab import objects as o
from tests.tools.random_templates import DATA, Templates
from ztp_apply.tools.templates import acm, builtin, parse
from ztp_apply.tools.templates.evaluate import Evaluator
from ztp_apply.tools.templates.hub import TemplateScope, fill
from ztp_apply.tools.templates.values import Budget, TemplateError

MISSING = "TemplateValueMissing"
VALUES = {
    "vlan": "140",
    "cpus": "2-31",
    "empty": "",
    "nics": '["a", "b"]',
    "lines": "a: 1\nb: 2\n",
    "q": "it's",
    "rack": "rack #4",
}
HUB = [
    o.configmap("values", "hub", data=VALUES, labels={"role": "site"}),
    o.configmap("small", "hub", data={"a": "1"}),
    o.configmap("values", "other", data={"vlan": "9"}),
    hub.managed_cluster("du-1", labels={"zone": "west"}),
]
POLICY = o.obj("policy.open-cluster-management.io/v1", "Policy", "p", "hub")


def filled(fields, objects=HUB, policy=POLICY):
    index = {}
    for obj in objects:
        key = obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace", "")
        index.setdefault(key, {})[obj["metadata"]["name"]] = obj
    cluster = next(obj for obj in objects if obj["kind"] == "ManagedCluster")
    definition = {"spec": {"object-templates": [{"objectDefinition": {"spec": fields}}]}}
    result, problems = fill(definition, TemplateScope(cluster, frozenset({"clusterID"}), policy, index))
    return result["spec"]["object-templates"][0]["objectDefinition"]["spec"], problems


def template(text):
    """A bare pipeline, or text with << and >> for the delimiters. VALUE reads a key of the ConfigMap."""
    text = text.replace("VALUE", 'fromConfigMap "" "values"')
    return text.replace("<<", "{{hub").replace(">>", "hub}}") if "<<" in text else f"{{{{hub {text} hub}}}}"


YAML_TEXT = 'a2: "1:30"\na10:\n  - 1\n  - b: "yes"\n'
# Each result is also what ACM's own resolver gave.
GIVES = [
    ('VALUE "vlan"', "140"),
    ('VALUE "vlan" | toInt', 140),
    ('VALUE "nics" | toLiteral', ["a", "b"]),
    ('VALUE "absent" | default "1500" | toInt', 1500),
    ('VALUE "empty" | default 9 | toInt', 9),
    ('or (VALUE "absent") "x"', "x"),
    ('<< if VALUE "absent" >>a<< else >>b<< end >>', "b"),
    ('<< with index .ManagedClusterLabels "absent" >><< . >><< else >>none<< end >>', "none"),
    ('dig "data" "vlan" "7" (lookup "v1" "ConfigMap" "" "absent")', "7"),
    ('"true" | toBool', True),
    ('copyConfigMapData "" "small"', {"a": "1"}),
    ('VALUE "lines"', "a: 1 b: 2 "),
    ('top:\n  << VALUE "lines" | autoindent >>\n', "top:\n  a: 1\n  b: 2\n"),
    ('<< range (lookup "v1" "ConfigMap" "" "" "role=site").items >><< .metadata.name >><< end >>', "values"),
    ('printf "%s-%03d" .ManagedClusterName (VALUE "vlan" | atoi | add 1)', "du-1-141"),
    (".PolicyMetadata.name", "p"),
    ('VALUE "vlan" | base64enc | base64dec', "140"),
    ('"a,b,a" | splitList "," | uniq | reverse | join "+" | upper', "B+A"),
    ('dict "b" 1 "a" (list 1.5 true "<") | toJson', '{"a":[1.5,true,"\\u003c"],"b":1}'),
    ('dict "b" 1 "a" 2 | keys | sortAlpha | first', "a"),
    ('(VALUE "nics" | fromJson | last)', "b"),
    ("list (div -7 2) (mod -7 2) (max 1 3) (mul 2 3) | toString", "[-3 -1 3 6]"),
    ('trunc -2 "abcd" | repeat 2 | trimSuffix "d" | quote', '"cdc"'),
    ('<< $d := dict >><< $_ := set $d "k" "v" >><< get $d "k" >>', "v"),
    ("<< range until 3 >><< . >><< end >>", "012"),
    ('(VALUE "lines" | fromYaml).b | toInt', 2),
    ('"[on, 010, 1.0, ~]" | fromYaml | toJson', '["on",8,1,null]'),
    ('<< dict "a10" (list 1 (dict "b" "yes")) "a2" "1:30" | toYaml | autoindent >>\n', YAML_TEXT),
    ('VALUE "nics" | fromYAML | toYAML | b64enc | b64dec | splitList "\\n" | join ";"', "- a;- b"),
    ("{{ .ForTheSite }} << .ManagedClusterName >>", "{{ .ForTheSite }} du-1"),
]


@pytest.mark.parametrize(("text", "value"), GIVES)
def test_it_gives_what_the_hub_gives(text, value):
    assert filled({"field": template(text)}) == ({"field": value}, [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('VALUE "absent"', '"absent" is not in ConfigMap hub/values'),
        ('VALUE "absent" | toInt', '"absent" is not in'),
        ('VALUE "absent" | toLiteral', '"absent" is not in'),
        ('VALUE "absent" | upper | trim', '"absent" is not in'),
        ('printf "%s-x" (VALUE "absent") | default "y"', '"absent" is not in'),
        ('VALUE "cpus" | toInt', '"cpus" in ConfigMap hub/values is not a whole number'),
        ('VALUE "empty" | toInt', "would make 0"),
        ('VALUE (index .ManagedClusterLabels "type")', '"type" is not in the cluster\'s labels'),
        (".ManagedClusterLabels.type", '"type" is not in'),
        ('fromConfigMap "" "absent" "vlan"', "ConfigMap hub/absent is not in the input"),
        ('(lookup "v1" "ConfigMap" "" "values").data.absent', '"absent" is not in'),
    ],
)
def test_a_missing_value_that_nothing_handles_is_named(text, words):
    _, (problem,) = filled({"field": template(text)})
    assert (problem.path[-1], problem.code, words in problem.message) == ("field", MISSING, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('env "HOME"', "the function env is not supported"),
        ("now", "the function now"),
        ('fromSecret "" "a" "b"', "a secret is not read"),
        ('lookup "v1" "Secret" "" "a"', "a secret is not read"),
        ('"a" | protect', "a secret is not read"),
        ('index .ManagedClusterLabels "clusterID" | default "x"', "only on the hub, after import"),
        ("len .ManagedClusterLabels", "only on the hub, after import"),
        ('fromConfigMap "other" "values" "vlan"', "may not read the namespace other"),
        ('lookup "a.b/v1" "Widget" "" "w"', "the input has no Widget"),
        ('VALUE "q"', "breaks the YAML"),
        ('<< define "a" >><< end >>', "define is not supported"),
        ("<< if true >>", "has no end"),
        ('printf "%d" "a"', "cannot write text with %d"),
        ('dict "a" 1 "b" 2 | keys | join ","', "random order"),
        ('substr -1 3 "ab"', "outside the text"),
        ('"a: [" | fromYaml', "not valid YAML"),
        ('"a: &x 1" | fromYaml', "an anchor or a tag"),
        ('"[a?b]" | fromYaml', "only in quotes"),
        ('"1: a" | fromYaml', "a key that is not text"),
        ('"a: 2024-01-01" | fromYaml', "a timestamp"),
        ('repeat 50 "[" | printf "%s1" | fromYaml', "not valid YAML"),
        (r'`"\ud800"` | fromJson', "half of a surrogate pair"),
        ("$undeclared", "is not defined"),
        ("<< range 1000000000 >><< end >><< range 1000000000 >>x<< end >>", "limit of 200,000 steps"),
        ('repeat 100000000 "ab"', "longer than the limit"),
        ('<< $a := "ab" >><< range 99 >><< $a = print $a $a >><< end >>', "longer than the limit"),
        ("(" * 500 + "1" + ")" * 500, "deeper than the limit"),
        ('<< $d := dict >><< $_ := set $d "k" $d >><< toJson $d >>', "deeper than the limit"),
    ],
)
def test_what_a_desk_cannot_know_is_an_error(text, words):
    fields = {"field": template(text)}
    result, (problem, *_) = filled(fields)
    assert (result, problem.code, words in problem.message) == (fields, "PolicyTemplate", True), problem


def test_a_value_that_yaml_cuts_at_a_comment_is_the_hubs_with_a_warning():
    result, (problem,) = filled({"field": template('at << VALUE "rack" >>')})
    assert (result, problem.code, problem.is_error) == ({"field": "at rack"}, "TemplateValueCut", False)
    assert filled({"field": template('VALUE "rack" | printf "at %s"')}) == ({"field": "at rack #4"}, [])


@pytest.mark.parametrize(
    "text",
    [
        '<< range 100000 >><< $_ := lookup "v1" "ConfigMap" "" "" >><< end >>',
        '<< $all := lookup "v1" "ConfigMap" "" "" >><< range 100000 >><< $_ := $all.items >><< end >>',
    ],
)
def test_a_loop_over_many_objects_ends_at_the_step_limit(text):
    many = [o.configmap(f"c{number}", "hub") for number in range(1000)]
    _, (problem,) = filled({"field": template(text)}, [*HUB, *many])
    assert "limit of 200,000 steps" in problem.message


def test_a_variable_lasts_to_the_next_field_and_so_does_its_failure():
    fields = {"a10": template("$v"), "a2": template('<< $v := VALUE "vlan" >>x'), "b": template("1")}
    assert filled(fields) == ({"a10": "140", "a2": "x", "b": "1"}, [])
    _, problems = filled(fields | {"a2": template("<< $v := now >>")})
    assert [problem.path[-1] for problem in problems] == ["a2", "a10"]


def test_a_policy_with_an_account_reads_other_namespaces():
    policy = POLICY | {"spec": {"hubTemplateOptions": {"serviceAccountName": "reader"}}}
    fields = {template(".ManagedClusterName"): template('fromConfigMap "other" "values" "vlan"')}
    assert filled(fields, policy=policy) == ({"du-1": "9"}, [])


def test_the_results_that_were_measured_on_a_hub(shared_data):
    measured = yaml.safe_load((shared_data / "repos/templates.yaml").read_text())
    for case in measured["cases"]:
        result, problems = filled({"field": case["template"]}, measured["hub"])
        if case.get("fails"):
            assert problems, case
        elif repr(case["gives"]) in ("''", "None", "'<no value>'", "0"):  # which the hub writes in silence
            assert [problem.code for problem in problems] == [MISSING], case
        else:
            assert (result["field"], problems) == (case["gives"], []), case


def _ours(text):
    try:
        output, errors = Evaluator(DATA, builtin.FUNCTIONS, Budget()).run(parse.parse(text, acm.NAMES))
    except TemplateError:
        return None
    return None if errors else output


def test_the_language_against_gos_own_engine(plane):
    """kubectl stops at a template's first error, so it gets those for which there is a value here."""
    texts = [Templates(random.Random(seed)).text() for seed in range(3000)]
    ours = {text: output for text in texts if (output := _ours(text)) is not None}
    assert len(ours) > 1000
    scoped = (f"{{{{if true}}}}{text}{{{{end}}}}\x1e" for text in ours)
    (path := plane.folder / o.unique("template")).write_text(
        "".join(scoped).replace("{{hub", "{{").replace("hub}}", "}}")
    )
    obj = json.dumps(o.widget("a.b", "w", "ns") | DATA).encode()
    kubectl = partial(plane.kubectl, "patch", "--local", "-f", "-", "--type=merge", "-p", "{}", stdin=obj)
    result = kubectl("-o", f"go-template-file={path}")
    assert result.returncode == 0, result.stderr[-500:]
    assert dict(zip(ours, result.stdout.decode().split("\x1e"), strict=False)) == ours
