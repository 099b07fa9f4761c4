"""The record of a whole product. It links the record of each task, and those hold the files and the steps."""

from datetime import datetime
from typing import Any, NamedTuple

from lineo.provenance.document import Builder, attributes
from lineo.provenance.prov_json import number, reference
from lineo.record import Run


class Part(NamedTuple):
    task: str
    run_id: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    location: str = ""  # of its record, from the product's folder
    size: int = 0
    sha256: str = ""
    error: str | None = None


def product_document(run: Run, parts: list[Part]) -> dict[str, Any]:
    builder = Builder(run)
    doc = builder.build()
    doc.sections["activity"][builder.whole]["lineo:tasks"] = number(len(parts))
    for part in parts:
        activity, status = builder.id("task", part.task), "error" if part.error else "finished"
        own = attributes(
            "provone:Execution",
            part.task,
            task_id=part.task,
            run_id=part.run_id,
            status=status,
            error=part.error,
        )
        doc.activity(activity, part.start, part.end, own | {"provone:wasPartOf": reference(builder.whole)})
        doc.relate("wasAssociatedWith", activity, builder.lineo, builder.plan)
        if not part.error:
            record = builder.id("record", part.task)
            own = attributes("prov:Bundle", f"record of {part.task}", size=part.size, sha256=part.sha256)
            doc.entity(record, own | {"prov:location": part.location})
            doc.relate("wasGeneratedBy", record, activity)
    return doc.sections
