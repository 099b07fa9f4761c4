"""A batch job that makes a product. Its results grow as its tasks finish."""

from dataclasses import replace
from pathlib import Path

from lineo.engine.execute import Order
from lineo.engine.monitor import Monitor
from lineo.production.folder import Folder
from lineo.production.ledger import Ledger
from lineo.production.plan import make_plan
from lineo.production.pools import Here
from lineo.production.product import Product
from lineo.production.runner import produce
from lineo.provenance.recorded import read
from lineo.record import Input, Output, Run, Written


def run_product(product: Product, order: Order, monitor: Monitor) -> Run:
    """The record has the files of all tasks, for the job's lineage."""
    plan = make_plan(product, order, monitor)
    ledger = Ledger(plan, Folder(order.folder, product, flat=True))
    total = len(plan.tasks)
    monitor.log("info", f"Planned {total:,} tasks.")

    def settled(done: int, due: int) -> None:
        monitor.progress((total - due + done) / total)

    record = produce(ledger, plan.tasks, lambda _: Here(plan.order, monitor), monitor, settled=settled).record
    inputs, outputs = set(), []
    for recorded in (
        read(ledger.folder.record(task)) for task in ledger.items if record.status == "finished"
    ):
        for file in recorded.inputs:
            inputs.add(
                Input(file.location if file.is_remote else Path(file.location), file.size, file.sha256, ())
            )
        for file in recorded.outputs:
            written = Written(order.folder / file.location)
            outputs.append(Output(written, file.attributes["media_type"], file.size, file.sha256 or "", ""))
    return replace(record, inputs=list(inputs), outputs=outputs)
