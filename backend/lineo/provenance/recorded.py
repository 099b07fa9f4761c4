"""Reads a stored PROV-JSON document back, for the commands that answer questions about a run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from lineo.provenance import DOCUMENT, FORMAT_VERSION
from lineo_processes.errors import OpenEOError

Attributes = dict[str, Any]  # with no `lineo:` before their names, and no types around their values


class RecordedFile(NamedTuple):
    location: str  # an input's absolute path or URL, or an output's name
    size: int
    sha256: str | None
    attributes: Attributes

    @property
    def is_remote(self) -> bool:
        return "://" in self.location


@dataclass(frozen=True)
class Recorded:
    path: Path  # of the document. Its outputs lie beside it
    run: Attributes
    process: Any
    parameters: dict[str, Any]
    stored_processes: dict[str, dict[str, Any]]
    data: tuple[Path, ...]  # the folders that it ran on
    nodes: dict[str, Attributes]  # by node id
    inputs: list[RecordedFile]
    outputs: list[RecordedFile]
    udfs: list[Attributes]
    software: dict[str, str]  # versions, by name
    tasks: list[RecordedFile] | None  # if it is a product's: the records of its finished tasks

    def of_one_run(self, output: str | None = None) -> "Recorded":
        """Of a product, that of the task which wrote the file `output`."""
        for task in self.tasks or ():
            if (output or "").startswith(Path(task.location).name.removesuffix(".prov.json") + "_"):
                return read(self.path.parent / task.location)
        if self.tasks is not None:
            example = "".join(f", such as {each.location}" for each in self.tasks[:1])
            message = f"This is a whole product's record. Take that of one of its tasks{example}."
            raise OpenEOError("ProcessParameterInvalid", message)
        return self


def read(path: Path) -> Recorded:
    """From the document, or the folder that it is in."""
    path = path / DOCUMENT if path.is_dir() else path
    try:
        document = json.loads(path.read_bytes())
        if (version := int(plain(document["activity"]["run:run"])["format_version"])) > FORMAT_VERSION:
            raise OpenEOError(
                "FileContentInvalid", f"'{path}' has format {version}, so it needs a newer Lineo."
            )
        return _recorded(path, document)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise OpenEOError(
            "FileContentInvalid", f"'{path}' is not Lineo's PROV-JSON ({error!r:.100})."
        ) from None


def plain(attributes: dict[str, Any]) -> Attributes:
    return {
        key.removeprefix("lineo:"): value["$"] if isinstance(value, dict) else value
        for key, value in attributes.items()
    }


def _recorded(path: Path, document: dict[str, Any]) -> Recorded:
    def of_kind(section: str, kind: str) -> list[Attributes]:
        return [plain(each) for key, each in document[section].items() if key.startswith(f"{kind}:")]

    def files(kind: str) -> list[RecordedFile]:
        found = of_kind("entity", kind)
        return [
            RecordedFile(each["prov:location"], int(each["size"]), each.get("sha256"), each) for each in found
        ]

    run, plan = plain(document["activity"]["run:run"]), plain(document["entity"]["run:plan"])
    return Recorded(
        path,
        run,
        json.loads(plan["process"]),
        json.loads(plan["parameters"]),
        json.loads(plan["stored_processes"]),
        tuple(map(Path, json.loads(run["data"]))),
        {each["node_id"]: each for each in of_kind("activity", "node")},
        files("input"),
        files("output"),
        of_kind("entity", "udf"),
        {each["prov:label"]: each["version"] for each in of_kind("agent", "software")},
        files("record") if "tasks" in run else None,
    )
