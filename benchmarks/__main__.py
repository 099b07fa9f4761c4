"""Runs each workload on both sides, checks that the values agree, and prints the ratios."""

import multiprocessing
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np
import openeo
import rasterio

from benchmarks import reference
from benchmarks.scenes import Stack
from benchmarks.workloads import WORKLOADS
from lineo.server.local import local_server


def time_batch_job(cube: openeo.DataCube, out: Path) -> float:
    """From creating the job to holding its result and its provenance, with the client's default polling."""
    start = time.perf_counter()
    job = cube.create_job(out_format="GTiff").start_and_wait(print=lambda _: None)
    results = job.get_results()
    results.download_file(out)
    link = next(link for link in results.get_metadata()["links"] if link["rel"].endswith("has_provenance"))
    out.with_suffix(".json").write_bytes(cube.connection.get(link["href"]).content)
    return time.perf_counter() - start


def time_request(cube: openeo.DataCube, out: Path) -> float:
    start = time.perf_counter()
    cube.download(out)
    return time.perf_counter() - start


def time_command(cube: openeo.DataCube, stack: Stack, work: Path) -> float:
    """`lineo run`, from the start of its process, so with imports and the provenance picture."""
    (work / "graph.json").write_text(cube.to_json())
    command = [sys.executable, "-m", "lineo", "run", work / "graph.json", "--data", stack.folder]
    start = time.perf_counter()
    subprocess.run([*command, "--out", work / "run"], check=True, capture_output=True)
    return time.perf_counter() - start


def check_agreement(ours: Path, theirs: Path) -> None:
    with rasterio.open(ours) as a, rasterio.open(theirs) as b:
        assert (a.crs, a.transform) == (b.crs, b.transform)
        np.testing.assert_allclose(a.read(), b.read(), rtol=1e-5, atol=1e-6)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--size", default=2048, help="Pixels along each side.", show_default=True)
@click.option("--dates", default=24, show_default=True)
@click.option("--repeats", default=5, help="Timed runs; their median counts.", show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="A folder that keeps the scenes for next time.")
def main(names: tuple[str, ...], size: int, dates: int, repeats: int, keep: Path | None) -> None:
    """Time the workloads in NAMES, or all of them."""
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        stack = Stack((keep or work).resolve() / f"{size}x{dates}", size, dates)
        stack.write()
        click.echo(f"{dates} dates of {size} x {size} pixels; {os.cpu_count()} {platform.machine()} cores\n")
        click.echo("| Workload | Reference | Batch job | Ratio | First job | Synchronous | `lineo run` |")
        click.echo("|---" * 7 + "|")
        with (
            local_server([stack.folder], work / "home") as server,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as peer,
        ):
            ratios = [
                compare(name, server.connect(), peer, stack, repeats, work) for name in names or WORKLOADS
            ]
        click.echo(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}x")


def compare(
    name: str,
    connection: openeo.Connection,
    peer: ProcessPoolExecutor,
    stack: Stack,
    repeats: int,
    work: Path,
) -> float:
    cube, ours, theirs = WORKLOADS[name](connection), work / "lineo.tif", work / "reference.tif"
    graph = cube.save_result("GTiff").flat_graph()

    def time_reference(chunks: dict) -> float:
        return peer.submit(reference.run, graph, stack, chunks, theirs).result()

    time_reference(reference.CHUNKS[0])  # warms it
    best = min(reference.CHUNKS, key=time_reference)
    first = time_batch_job(cube, ours)
    # In turns, so that both sides meet the same state of the machine.
    runs = [(time_reference(best), time_batch_job(cube, ours)) for _ in range(repeats)]
    check_agreement(ours, theirs)
    slow, fast = (statistics.median(side) for side in zip(*runs, strict=True))
    request = statistics.median(time_request(cube, ours) for _ in range(repeats))
    check_agreement(ours, theirs)
    command = statistics.median(time_command(cube, stack, work) for _ in range(repeats))
    check_agreement(work / "run" / "openEO.tif", theirs)
    others = " | ".join(f"{seconds:.2f} s" for seconds in (first, request, command))
    click.echo(f"| `{name}` | {slow:.2f} s | {fast:.2f} s | {slow / fast:.2f}x | {others} |")
    return slow / fast


if __name__ == "__main__":
    main()
