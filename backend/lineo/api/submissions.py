"""From the body of a batch job or a synchronous request to a job."""

from typing import Any, Literal

import pydantic
from flask import g

from lineo.api.bodies import body, validated
from lineo.api.context import services
from lineo.graph.parse import parse
from lineo.jobs.job import Job
from lineo_processes.errors import OpenEOError


class _Submission(pydantic.BaseModel):
    """Other fields mean nothing here."""

    process: Any = None
    title: str | None = None
    description: str | None = None
    plan: str | None = None  # nothing is charged, so any will do
    budget: float | None = pydantic.Field(None, ge=0, strict=True)
    log_level: Literal["debug", "info", "warning", "error"] | None = None
    job_options: dict[str, Any] | None = None


def job_fields(given: dict[str, Any]) -> dict[str, Any]:
    """What a request sets, as a job has it. A graph that cannot even be parsed is refused here."""
    checked = validated(_Submission, given, "ProcessInvalid")
    fields = {name: getattr(checked, name) for name in checked.model_fields_set}
    if "process" in fields:
        if checked.process is None:
            raise OpenEOError("ProcessGraphMissing", 'The body must be {"process": {"process_graph": ...}}.')
        parse(checked.process)
    if "job_options" in fields:
        fields["options"] = fields.pop("job_options") or {}
        if fields["options"].keys() & {"grid", "period"}:
            from lineo.production.product import from_options  # its libraries would slow every start

            from_options(fields["options"])
    if "log_level" in fields:
        fields["log_level"] = checked.log_level or "info"
    return fields


def submit(lane: str) -> Job:
    """A new job from the request."""
    fields = job_fields(dict.fromkeys(_Submission.model_fields) | body())
    return services().desk.create(g.user, lane, **fields)
