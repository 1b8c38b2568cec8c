"""The manual against the code."""

import re
from pathlib import Path

import pytest

from ztp_apply import __version__
from ztp_apply.model import options
from ztp_apply.model.objects import CREATED_BY
from ztp_apply.model.outcome import Reason, State
from ztp_apply.settings import VARIABLES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def table_rows(page):
    lines = (ROOT / "docs" / page).read_text().splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| `")]


def test_every_variable_flag_and_default_is_documented():
    documented = {
        tuple(cell.strip("`") for cell in row[:3]) for row in table_rows("configuration.md") if len(row) == 4
    }
    assert documented == {(variable.name, variable.flag, variable.default or "") for variable in VARIABLES}


def test_every_annotation_is_documented():
    documented = {row[0].strip("`") for row in table_rows("configuration.md") if len(row) == 2}
    assert documented == {*options.ANNOTATIONS, options.DEPLOY_WAVE, CREATED_BY}


def test_every_reason_is_documented_once_with_what_to_do():
    rows = [row for row in table_rows("troubleshooting.md") if row[2]]
    assert sorted(code for row in rows for code in re.findall(r"`(\w+)`", row[0])) == sorted(Reason)


def test_every_state_is_documented_as_success_or_not():
    documented = {row[0].strip("`"): row[1] == "yes" for row in table_rows("status.md") if len(row) == 3}
    assert documented == {state: state.succeeded for state in State}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_image_is_labelled_with_the_version():
    assert f"ARG VERSION={__version__}\n" in (ROOT / "Dockerfile").read_text()


def test_the_changelog_has_the_version():
    assert f"\n## {__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w.]+)\)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in (ROOT / "docs").glob("*.md")}
