"""Prints the table of processes: `python -m lineo_processes > docs/process-table.md`."""

from lineo_processes.definitions import LIMITS
from lineo_processes.families import PROCESSES


def table() -> str:
    lines = [
        "# Table of processes\n",
        "Made by `python -m lineo_processes`.\n",
        "| Process | Does | Computed by | Limits |",
        "|---|---|---|---|",
    ]
    for name, process in sorted(PROCESSES.items()):
        maker = "processes-dask" if process.delegated else "Lineo"
        lines.append(f"| `{name}` | {process.definition['summary']} | {maker} | {LIMITS.get(name, '')} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
