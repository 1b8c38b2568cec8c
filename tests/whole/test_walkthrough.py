"""Every console block of docs/walkthrough.md, with the output that the page shows."""

import re
import time

from tests.lab import hub
from tests.whole.manual import Shell, console_steps

STUCK = "Subscription timing/clock-operator"
REPORTS = {
    "du-1": {
        "result": "Succeeded",
        "reason": "AllSucceeded",
        "message": "Succeeded: 7 of 7 done",
        "seconds": "754",
    },
    "du-2": {
        "result": "Running",
        "reason": "CatalogUnavailable",
        "object": STUCK,
        "message": "... check that the site can pull mirror.example.com/catalog:v4.20",
    },
    "du-3": {},
}


def test_the_commands_give_what_the_page_shows(fresh_plane, tmp_path):
    since = time.strftime("%FT%TZ", time.gmtime(time.time() - 42 * 60))
    hub.stage(fresh_plane.api, REPORTS | {"du-2": REPORTS["du-2"] | {"since": since}})
    shell = Shell(tmp_path)
    shell.env["KUBECONFIG"] = str(fresh_plane.kubeconfig(fresh_plane.account().token))
    steps = console_steps("walkthrough.md")
    assert steps[-1][0] == "ztp-apply fleet"
    for command, shown in steps:
        assert re.sub(r"for 4\dm", "for 42m", shell.run(command, code=None)) == shown, command
