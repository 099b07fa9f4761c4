"""The one way to run a process. Batch jobs, synchronous requests and `lineo run` all come here."""

from lineo.engine.execute import Order, execute
from lineo.engine.monitor import Monitor
from lineo.provenance.files import write_document
from lineo.record import Run
from lineo.stac.results import write_stac


def run(order: Order, monitor: Monitor) -> Run:
    """Leaves the results and their STAC in the order's folder, and the provenance however it ends."""
    record = execute(order, monitor)
    write_document(record, order.folder)
    if record.status == "finished":
        write_stac(record, order.folder)
    return record
