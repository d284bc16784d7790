import importlib
import pkgutil

import click
import uvloop

import benchmarks
from benchmarks.harness import report
from benchmarks.harness.run import BenchmarkError, Servers, private_servers
from benchmarks.harness.runner import Options, measure

NAMES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if not module.ispkg and not module.name.startswith("_")
]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--runs", default=3, show_default=True, type=click.IntRange(1), help="Timed runs of each subject.")
@click.option("--size", type=click.IntRange(1), help="Operations in a run, instead of the benchmark's own number.")
@click.option("--only", multiple=True, metavar="SUBJECT", help="Run only this subject. May be repeated.")
@click.option("--tune/--no-tune", default=True, help="Try each peer's settings first, or take its first one.")
@click.option("--verbose", is_flag=True, help="Print CPU seconds and peak memory per process, and gateway requests.")
def main(names: tuple[str, ...], runs: int, size: int | None, only: tuple[str, ...], tune: bool, verbose: bool) -> None:
    """Run the named benchmarks, or all of them, and print medians, ratios and targets."""
    chosen = {name: importlib.import_module(f"benchmarks.{name}").BENCHMARK for name in names or NAMES}
    subjects = {subject for benchmark in chosen.values() for subject in benchmark.subjects}
    if unknown := set(only) - subjects:
        raise click.UsageError(f"No subject {', '.join(sorted(unknown))}. Choose from {', '.join(sorted(subjects))}.")
    options = Options(runs=runs, size=size, only=only, tune=tune, verbose=verbose)

    async def run_all(servers: Servers) -> None:
        report.print_hardware(servers)
        for name, benchmark in chosen.items():
            if options.select(benchmark):
                report.print_heading(name, benchmark, size or benchmark.size)
                report.print_results(benchmark, await measure(benchmark, servers, options))

    try:
        with private_servers() as servers:
            uvloop.run(run_all(servers))
    except BenchmarkError as error:
        raise click.ClickException(str(error)) from error


main(prog_name="python -m benchmarks")
