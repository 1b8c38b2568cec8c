"""Shows the fleet and a single site: as lines for people, and as JSON for programs."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from ztp_apply.model import redact
from ztp_apply.model.duration import format_duration
from ztp_apply.model.objects import Json, counted, listing
from ztp_apply.tools.fleet.rules.diagnosis import Result
from ztp_apply.tools.fleet.rules.feedback import JobPhase, ReportedJob
from ztp_apply.tools.fleet.rules.groups import Group, cause_of, groups_of
from ztp_apply.tools.fleet.rules.next_steps import next_step
from ztp_apply.tools.fleet.rules.sites import SiteReport, Standing

_MOST_NAMES = 5
_LONGEST_EXAMPLE = 400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEADINGS = {
    Standing.IN_TROUBLE: "IN TROUBLE",
    Standing.OFFLINE: "OFFLINE IN MID-RUN",
    Standing.SILENT: "NOT HEARD FROM",
    Standing.UNDER_WAY: "ON THEIR WAY",
    Standing.FINISHED_WITH_WARNINGS: "FINISHED WITH WARNINGS",
    Standing.FINISHED_BY_TALM: "FINISHED BY TALM",
    Standing.FINISHED: "FINISHED",
    Standing.NOT_TRACKED: "NOT TRACKED",
}


def fleet_as_json(sites: list[SiteReport]) -> Json:
    """Return the document that docs/fleet.md specifies. A release may add keys to it, and removes none."""
    standings = Counter(site.standing for site in sites)
    return {
        "sites": [_site_as_json(site) for site in sites],
        "counts": _count_results(sites),
        "standings": {standing: standings[standing] for standing in Standing if standings[standing]},
    }


def _site_as_json(site: SiteReport) -> Json:
    status = site.feedback.status
    job = site.feedback.job
    return {
        "name": site.name,
        "result": site.diagnosis.result,
        "reason": site.diagnosis.reason,
        "message": site.diagnosis.message,
        "object": site.object,
        "since": status.since if status else None,
        "progress": status.progress if status else "",
        "seconds": site.seconds,
        "online": site.cluster.is_online,
        "standing": site.standing,
        "unmovedSince": _timestamp(site.unmoved_since),
        "importedAt": _timestamp(site.imported_at),
        "warnings": site.warnings,
        "firstWarning": status.first_warning if status else "",
        "job": _job_as_json(job) if job else None,
        "nextStep": next_step(site),
    }


def _job_as_json(job: ReportedJob) -> Json:
    return {"name": job.name, "phase": job.phase, "failedPods": job.failed_pods, "failure": job.failure}


def fleet_as_lines(sites: list[SiteReport], now: float, with_next_steps: bool = False) -> list[str]:
    """Return the totals, and then a section for each standing with its groups."""
    totals = ", ".join(f"{count:,} {result}" for result, count in _count_results(sites).items())
    lines = [f"{counted(len(sites), 'site')}: {totals}{_offline_note(sites)}"]
    groups = groups_of(sites)
    for standing in Standing:
        section = [group for group in groups if group[0].standing is standing]
        if section:
            lines += ["", _HEADINGS[standing]]
        for group in section:
            lines += _group_as_lines(group, now)
            if with_next_steps:
                lines.append(f"  Next step: {next_step(group[0])}")
    return [redact.printable(line) for line in lines]


def _group_as_lines(group: Group, now: float) -> Iterator[str]:
    """Yield the group's heading, one site's message as an example, and the first few names."""
    example = next((site for site in group if _example_message(site)), group[0])
    message = _example_message(example)
    times = _durations(group) if example.diagnosis.result is Result.SUCCEEDED else _ages(group, now)
    yield f"{cause_of(example)}: {counted(len(group), 'site')}{_offline_note(group)}{times}"
    if message:
        yield f"  {example.name}: {redact.shorten(message, _LONGEST_EXAMPLE)}"
    if len(group) > 1 or not message:
        names = [site.name if site.cluster.is_online else f"{site.name} (offline)" for site in group]
        yield "  " + listing(names, _MOST_NAMES)


def _example_message(site: SiteReport) -> str:
    status = site.feedback.status
    return status.first_warning if status and status.first_warning else site.diagnosis.message


def site_as_lines(site: SiteReport, now: float) -> list[str]:
    """Return all that the hub knows of one site, a fact to a line. What it does not know is left out."""
    cluster = site.cluster
    status = site.feedback.status
    job = site.feedback.job
    connection = "online" if cluster.is_online else "offline"
    if cluster.connection_changed_at:
        connection += f" since {_moment(cluster.connection_changed_at, now)}"
    facts = {
        "Site": site.name,
        "Standing": site.standing,
        "Result": site.diagnosis.result,
        "Reason": site.diagnosis.reason,
        "Object": site.object,
        "Message": site.diagnosis.message,
        "Unmoved since": _moment(site.unmoved_since, now),
        "Progress": status.progress if status else "",
        "Took": "" if site.seconds is None else format_duration(site.seconds),
        "Warnings": ", ".join(site.warnings),
        "First warning": status.first_warning if status else "",
        "Job": _describe_job(job, now) if job else "",
        "Install began": _moment(site.install_began_at, now),
        "Imported": _moment(site.imported_at, now),
        "Connection": connection,
        "Last change": _moment(site.feedback.heard_at, now),
        "ztp-done": _describe_ztp_done(site),
        "Next step": next_step(site),
    }
    width = max(len(label) for label in facts) + 2
    return [redact.printable(f"{label + ':':<{width}}{text}") for label, text in facts.items() if text]


def _describe_job(job: ReportedJob, now: float) -> str:
    if job.phase is JobPhase.MISSING:
        return "not found"
    parts = [f"{job.name} is {job.phase}" + (f" ({job.failure})" if job.failure else "")]
    if job.failed_pods:
        parts.append(counted(job.failed_pods, "failed pod"))
    if job.ended_at:
        parts.append(f"ended {_moment(job.ended_at, now)}")
    return ", ".join(parts)


def _describe_ztp_done(site: SiteReport) -> str:
    if site.cluster.is_finished_by_talm(site.install_began_at):
        return "set"
    if site.cluster.has_ztp_done:
        return "left over from an earlier install; TALM does not start until the label is removed"
    return "not set"


def _count_results(sites: list[SiteReport]) -> dict[Result, int]:
    found = Counter(site.diagnosis.result for site in sites)
    return {result: found[result] for result in Result if found[result]}


def _offline_note(sites: list[SiteReport]) -> str:
    count = sum(not site.cluster.is_online for site in sites)
    return f" ({count:,} offline)" if count else ""


def _ages(group: Group, now: float) -> str:
    """Return for how long the group's sites have not moved, as a range."""
    ages = [age for age in (site.age(now) for site in group) if age is not None]
    if not ages:
        return ""
    shortest = _rough_duration(min(ages))
    longest = _rough_duration(max(ages))
    return f", for {shortest}" if shortest == longest else f", for {shortest} to {longest}"


def _durations(group: Group) -> str:
    """Return how long the group's Jobs took: the median, and the slowest with its site."""
    timed = sorted((site.seconds, site.name) for site in group if site.seconds is not None)
    if not timed:
        return ""
    median, _ = timed[(len(timed) - 1) // 2]
    longest, slowest_site = timed[-1]
    return f"; median {format_duration(median)}, slowest {format_duration(longest)} ({slowest_site})"


def _rough_duration(seconds: float) -> str:
    return format_duration(int(seconds) if seconds < 60 else seconds // 60 * 60)


def _moment(time: float, now: float) -> str:
    timestamp = _timestamp(time)
    return f"{timestamp} ({_rough_duration(max(0, now - time))} ago)" if timestamp else ""


def _timestamp(time: float) -> str | None:
    """Return the time in RFC 3339, or None if it is unknown or, by a site's mistake, out of range."""
    try:
        return (_EPOCH + timedelta(seconds=time)).strftime("%Y-%m-%dT%H:%M:%SZ") if time else None
    except OverflowError:
        return None
