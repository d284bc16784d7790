"""Prints runs as they end, then medians, ratios and verdicts."""

import platform
import re
import statistics
from pathlib import Path

import psutil
import psycopg
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.harness.run import Servers
from benchmarks.harness.spec import Benchmark, Figures, Target

_console = Console(width=120, markup=False, highlight=False)


def print_hardware(servers: Servers) -> None:
    with psycopg.connect(servers.postgres_url) as connection:
        settings: dict[str, str] = dict(connection.execute("SELECT name, setting FROM pg_settings").fetchall())
    print(f"{_processor()}, {psutil.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB")
    print(f"{platform.platform()}, Python {platform.python_version()}, load average {psutil.getloadavg()[0]:.1f}")
    print(
        f"PostgreSQL {settings['server_version']}, fsync {settings['fsync']},"
        f" synchronous_commit {settings['synchronous_commit']}"
    )


def print_heading(name: str, benchmark: Benchmark, size: int) -> None:
    print(f"\n{name}: {benchmark.summary} Size {size:,}.", flush=True)


def print_run(label: str, figures: Figures, notes: list[str]) -> None:
    values = ", ".join(f"{_number(value)} {measure}" for measure, value in figures.items())
    print(f"  {label}: {values}", *notes, sep="\n      ", flush=True)


def print_results(benchmark: Benchmark, results: dict[str, list[Figures]]) -> None:
    medians: dict[tuple[str, str], float] = {}
    figures = Table("Subject", "Measure", "Median", "Range", box=box.SIMPLE)
    for subject, runs in results.items():
        for measure in runs[0]:
            values = [run[measure] for run in runs]
            median = medians[subject, measure] = statistics.median(values)
            figures.add_row(subject, measure, _number(median), f"{_number(min(values))} to {_number(max(values))}")
    verdicts = Table("Subject", "Measure", "Result", "Target", "Verdict", box=box.SIMPLE)
    for target in benchmark.targets:
        if target.subject in results and (target.versus is None or target.versus in results):
            verdicts.add_row(*_judge(target, medians))
    _console.print(figures)
    if verdicts.rows:
        _console.print(verdicts)


def _judge(target: Target, medians: dict[tuple[str, str], float]) -> tuple[str, ...]:
    value, subject, unit = medians[target.subject, target.measure], target.subject, ""
    if target.versus:
        value, subject, unit = value / medians[target.versus, target.measure], f"{subject} / {target.versus}", "x"
    row = (subject, target.measure, _number(value) + unit)
    if target.at_least is not None:
        return *row, f"at least {target.at_least:,g}{unit}", "met" if value >= target.at_least else "MISSED"
    if target.at_most is not None:
        return *row, f"at most {target.at_most:,g}{unit}", "met" if value <= target.at_most else "MISSED"
    return row


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return model[1] if model else platform.machine()
