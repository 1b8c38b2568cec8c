"""What README.md and docs/repository.md tell a fleet's owner to do, on the example repository."""

import re

import pytest
import yaml

from tests.lab import objects as o
from tests.lab.demo import IMAGE, REPOSITORY
from tests.tools.policies import placed, policy
from tests.whole.manual import DOCS, Shell, code_blocks, console_steps

pytestmark = pytest.mark.cluster  # They need no server, but they do need the lab's kubectl.

PAGE = "repository.md"
SNIPPETS = code_blocks(PAGE, "yaml")


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def run_ci(shell, code):
    job = yaml.safe_load((shell.folder / ".gitlab-ci.yml").read_text())["bundles"]
    return shell.run("\n".join(job["script"]), code)


def bundles(shell):
    return {path.stem: path.read_text() for path in (shell.folder / "bundles").glob("du-*.yaml")}


def add_policy(shell, added):
    with (shell.folder / "policies/policies.yaml").open("a") as policies:
        policies.write("---\n" + o.to_yaml(*placed(added, profile="du")))


def test_the_page_shows_the_whole_ci_job():
    assert SNIPPETS["The CI job"] == [(REPOSITORY / ".gitlab-ci.yml").read_text()]


def test_the_review_of_a_change_is_as_the_page_shows(shell):
    steps = console_steps(PAGE)
    assert [(command, shell.run(command, code=None)) for command, _ in steps] == steps != []


def test_ci_passes_only_while_the_bundles_are_up_to_date(shell):
    assert "add the bundle (2 sites" in run_ci(shell, code=1)
    shell.run("./bundle.sh")
    run_ci(shell, code=0)
    shell.edit("policies/values.yaml", "0000:8a:00.0", "0000:8b:00.0")
    assert "spec.device (site du-2)" in run_ci(shell, code=1)


def test_a_failed_render_changes_no_bundle(shell):
    shell.run("./bundle.sh")
    before = bundles(shell)
    (shell.folder / "clusters/du-2.yaml").unlink()
    shell.run("./bundle.sh --prune", code=1)
    assert bundles(shell) == before


def test_each_everyday_task_touches_only_its_sites(shell):
    shell.edit("clusters/du-2.yaml", "  extraManifestsRefs:\n    - name: du-2-ztp-apply\n", "")
    shell.run("./bundle.sh")
    first = bundles(shell)
    assert first.keys() == {"du-1"}

    shell.run("sed s/du-1/du-2/g clusters/du-1.yaml > clusters/du-2.yaml")
    shell.edit("policies/policies.yaml", "channel: stable", "channel: fast")
    shell.run("./bundle.sh --new-only")
    assert bundles(shell)["du-1"] == first["du-1"]
    assert "channel: fast" in bundles(shell)["du-2"]
    shell.run("./bundle.sh --site du-1")
    assert "channel: fast" in bundles(shell)["du-1"]

    shell.edit("clusters/kustomization.yaml", "  - du-1.yaml\n", "")
    shell.run("./bundle.sh")
    assert bundles(shell).keys() == {"du-1", "du-2"}
    shell.run("./bundle.sh --prune")
    assert bundles(shell).keys() == {"du-2"}


def test_day_2_policies_and_excluded_secrets_change_no_bundle(shell):
    shell.run("./bundle.sh")
    excluded = yaml.safe_load(SNIPPETS["Day-2 Policies"][0])["metadata"]["annotations"]
    add_policy(shell, policy(o.configmap("a", "timing"), name="reports", wave=None))
    add_policy(shell, policy(o.configmap("b", "timing"), name="day-2", wave="100", annotations=excluded))
    secret = o.obj("v1", "Secret", "login", "timing", stringData={"password": "not-for-git"})
    exclusion = {"ztp-apply/exclude": "Secret/timing/login"}
    add_policy(shell, policy(secret, name="login", wave="10", annotations=exclusion))
    run_ci(shell, code=0)
    shell.edit("policies/policies.yaml", "ztp-apply/exclude: Secret", "example.com/comment: Secret")
    assert "[SecretInBundle]" in run_ci(shell, code=1)


def test_a_managed_cluster_previews_a_site(shell):
    (shell.folder / "du-9.yaml").write_text(SNIPPETS["Moving from SiteConfig v1"][0])
    shell.edit("policies/values.yaml", "du-2-device", "du-9-device")
    shown = shell.run("kubectl kustomize policies | ztp-apply plan --clusters du-9.yaml -")
    assert shown.startswith("du-9: 1 object for the installer, 7 for the Job\n")


def test_the_readmes_commands_give_what_fleet_reads_and_argo_cd_allows(shell, tmp_path):
    (commands,) = code_blocks(DOCS.parent / "README.md", "sh")["Use it"]
    shell.env["IMAGE"] = IMAGE
    shell.run(re.sub(r"pip install .*\n", "", commands).replace("/tmp/", f"{tmp_path}/"))
    synced = o.from_yaml(shell.run("kubectl kustomize bundles"))
    assert [obj["metadata"]["namespace"] for obj in synced if obj["kind"] == "ManifestWork"] == [
        "du-1",
        "du-2",
    ]

    project, application = o.from_yaml((REPOSITORY / "argocd/bundles.yaml").read_text())
    allowed = {(entry["group"], entry["kind"]) for entry in project["spec"]["namespaceResourceWhitelist"]}
    assert allowed == {(obj["apiVersion"].rpartition("/")[0], obj["kind"]) for obj in synced}
    assert application["spec"]["project"] == project["metadata"]["name"]
