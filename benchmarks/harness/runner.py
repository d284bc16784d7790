"""Tunes the peers, then runs the subjects in turn, so that a drift in the machine's speed touches all alike."""

from dataclasses import dataclass

from benchmarks.harness import report
from benchmarks.harness.run import Servers, fresh_run
from benchmarks.harness.spec import Benchmark, BestOf, Figures, Subject


@dataclass(frozen=True, kw_only=True)
class Options:
    runs: int
    size: int | None
    only: tuple[str, ...]
    tune: bool
    verbose: bool

    def select(self, benchmark: Benchmark) -> dict[str, Subject | BestOf]:
        return {name: subject for name, subject in benchmark.subjects.items() if not self.only or name in self.only}


async def measure(benchmark: Benchmark, servers: Servers, options: Options) -> dict[str, list[Figures]]:
    async def run_once(label: str, subject: Subject) -> Figures:
        async with fresh_run(servers, options.size or benchmark.size, verbose=options.verbose) as run:
            figures = await subject(run)
        report.print_run(label, figures, run.notes if options.verbose else [])
        return figures

    async def best(name: str, subject: Subject | BestOf) -> Subject:
        if not isinstance(subject, BestOf):
            return subject
        setting = next(iter(subject.settings))
        if options.tune:
            trials = {key: await run_once(f"trial: {name}, {key}", one) for key, one in subject.settings.items()}
            setting = max(trials, key=lambda key: next(iter(trials[key].values())))
        print(f"  {name} runs with {setting}")
        return subject.settings[setting]

    subjects = {name: await best(name, subject) for name, subject in options.select(benchmark).items()}
    results: dict[str, list[Figures]] = {name: [] for name in subjects}
    for number in range(1, options.runs + 1):
        for name, subject in subjects.items():
            results[name].append(await run_once(f"run {number}: {name}", subject))
    return results
