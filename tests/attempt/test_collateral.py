"""Which deletions would take along an object that has to stay, as tables."""

import pytest

from ztp_apply.attempt.rules.collateral import Identity, Ties, costs
from ztp_apply.model.objects import CRD, NAMESPACE, GroupKind

HOME = Identity(NAMESPACE, "", "home")
ELSEWHERE = Identity(NAMESPACE, "", "elsewhere")
HOME_PROJECT = Identity(GroupKind("project.openshift.io", "Project"), "", "home")
DEFINITION = Identity(CRD, "", "widgets.example.com")


def widget(name):
    return Identity(GroupKind("example.com", "Widget"), "home", name)


KEPT = widget("kept")
OWNER = widget("owner")
OTHER = widget("other")

# Each case has the ties, what is to be deleted, and the deletions that would take KEPT along.
CASES = {
    "its namespace": ({KEPT: Ties(containers=(HOME, DEFINITION))}, {HOME}, {HOME}),
    "its CRD": ({KEPT: Ties(containers=(HOME, DEFINITION))}, {DEFINITION}, {DEFINITION}),
    "another namespace": ({KEPT: Ties(containers=(HOME,))}, {ELSEWHERE}, set()),
    "the Project of its namespace": ({KEPT: Ties(containers=(HOME,))}, {HOME_PROJECT}, {HOME_PROJECT}),
    "its only owner": ({KEPT: Ties(owners=(OWNER,))}, {OWNER}, {OWNER}),
    "one of two owners": ({KEPT: Ties(owners=(OWNER, OTHER))}, {OWNER}, set()),
    "both owners": ({KEPT: Ties(owners=(OWNER, OTHER))}, {OWNER, OTHER}, {OWNER, OTHER}),
    "its owner's owner": ({KEPT: Ties(owners=(OWNER,)), OWNER: Ties(owners=(OTHER,))}, {OTHER}, {OTHER}),
    "one owner, and the other's CRD": (
        {KEPT: Ties(owners=(OWNER, OTHER)), OTHER: Ties(containers=(DEFINITION,))},
        {OWNER, DEFINITION},
        {OWNER, DEFINITION},
    ),
    "what it owns": ({KEPT: Ties(), OTHER: Ties(owners=(KEPT,))}, {OTHER}, set()),
    "an owner in a cycle": ({KEPT: Ties(owners=(OWNER,)), OWNER: Ties(owners=(KEPT,))}, {OWNER}, {OWNER}),
    "nothing in a cycle": ({KEPT: Ties(owners=(OWNER,)), OWNER: Ties(owners=(KEPT,))}, {OTHER}, set()),
    "another copy of itself": ({KEPT: Ties()}, {KEPT}, set()),
}


@pytest.mark.parametrize(("ties", "going", "harmful"), CASES.values(), ids=CASES)
def test_a_deletion_is_harmful_if_the_object_goes_with_it(ties, going, harmful):
    assert costs([KEPT], going, ties) == dict.fromkeys(harmful, KEPT)


@pytest.mark.parametrize(("staying", "going"), [(HOME, HOME_PROJECT), (HOME_PROJECT, HOME)])
def test_a_project_and_its_namespace_are_one_object(staying, going):
    assert costs([staying], {going}, {}) == {going: staying}


def test_the_first_object_that_would_be_lost_is_named():
    ties = {KEPT: Ties(containers=(HOME,)), OTHER: Ties(containers=(HOME,))}
    assert costs([OWNER, OTHER, KEPT], {HOME}, ties) == {HOME: OTHER}
