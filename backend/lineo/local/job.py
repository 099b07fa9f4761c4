"""The client's batch jobs and results, with their provenance and without polling."""

import html
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from openeo.rest import JobFailedException, OpenEoClientException
from openeo.rest.job import BatchJob, JobResults

from lineo.local.provenance import Provenance

if TYPE_CHECKING:
    from lineo.local.connection import Connection


class Job(BatchJob):
    connection: "Connection"

    @property
    def provenance(self) -> Provenance:
        """Of a job that has finished, failed or been canceled."""
        if (record := self.connection.provenance_of(self.job_id)) is None:
            raise OpenEoClientException(f"The job '{self.job_id}' is {self.status()}, and has no provenance.")
        return record

    def start_and_wait(
        self, *, print: Callable[[str], None] = print, max_poll_interval: float = 60, **options: Any
    ) -> "Job":
        """As the client's, but it returns as soon as the job ends. Ctrl-C stops the job."""
        backend, lines = self.connection.backend, itertools.count()

        # The client prints a line before it starts the job, and then one before each sleep.
        def print_and_wait(line: str) -> None:
            print(line)
            if count := next(lines):
                job = backend.desk.get(backend.person, self.job_id)
                if backend.desk.wait(job, min(5 * count, max_poll_interval)).status == "created":
                    raise JobFailedException(f"The job '{self.job_id}' was stopped in the queue.", job=self)

        try:
            super().start_and_wait(print=print_and_wait, max_poll_interval=0, **options)
        except KeyboardInterrupt:
            self.stop()
            raise
        return self

    def get_results(self) -> "Results":
        return Results(self)

    def _repr_svg_(self) -> str | None:
        try:
            return self.provenance.svg
        except OpenEoClientException:
            return None

    def _repr_html_(self) -> str:
        """Notebooks prefer HTML to SVG, and the client's would load scripts from the internet."""
        try:
            job = self.describe()
        except OpenEoClientException as error:
            return f"<p>{html.escape(f'Job {self.job_id}: {error}')}</p>"
        caption = f"<p>Job <code>{html.escape(job.get('title', job['id']))}</code>: {job['status']}</p>"
        if (picture := self._repr_svg_()) is None:
            return caption
        drawing = picture[picture.index("<svg") :].removeprefix("<svg")
        return f'{caption}<svg style="max-width: 100%; height: auto"{drawing}'


class Results(JobResults):
    _job: Job

    @property
    def provenance(self) -> Provenance:
        return self._job.provenance

    def _repr_svg_(self) -> str | None:
        return self._job._repr_svg_()

    def _repr_html_(self) -> str:
        try:
            files = "".join(f"<li>{html.escape(asset.key)}</li>" for asset in self.get_assets())
        except OpenEoClientException:  # the job says why there are none
            files = ""
        return f"{self._job._repr_html_()}<ul>{files}</ul>"
