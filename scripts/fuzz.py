"""Runs the fuzzers of fuzz/: at length for `make fuzz`, and briefly for `make test`."""

import argparse
import re
import resource
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import builds
import fuzz_seeds
from fuzz_inputs import write_inputs
from steps import ROOT, Outcome, capture, verdict

# How many inputs of each target `make test` tries, beside the kept ones and BRIEF_SEEDS seeds.
BRIEF_RUNS = {
    "sql": 4000,
    "query": 1000,
    "csv": 1000,
    "json": 1500,
    "nmea": 500,
    "msgpack": 1000,
    "protobuf": 300,
    "compressed": 600,
    "layer": 100,
    "shapefile": 100,
    "imports": 2000,
    "sqlite": 500,
    "arrow": 800,
    "message": 800,
    "listener": 600,
    "offsets": 3000,
    "peer": 1000,
    "checkpoint": 1000,
    "partial": 500,
    "resume": 500,
    "request": 300,
    "store": 100,
    "confined": 2000,
    "geos": 1000,
    "proj": 30,
    "geometry": 10000,
    "number": 10000,
    "time": 10000,
    "json_text": 10000,
    "url": 10000,
    "events": 5000,
    "chunks": 5000,
}
BRIEF_SEEDS = 100
SEEDED_BY_THEMSELVES = ("checkpoint", "partial")
KEPT = ROOT / "fuzz/kept"
# Over the many edges of a whole query, libFuzzer 14's entropic schedule takes up to half the time.
ALWAYS = ["-timeout=120", "-print_final_stats=1", "-entropic=0"]
# With these, the mutants depend on nothing but the seeds: not on time, addresses or the processor.
REPEATABLY = ["-seed=1", "-reload=0", "-use_cmp=0", "-use_memmem=0", "-reduce_inputs=0"]


@dataclass(frozen=True)
class Rig:
    build: builds.Build
    inputs: Path
    seeds: fuzz_seeds.Seeds

    def call(self, folder: Path, target: str, *words: str, limit_s: int = 600) -> tuple[bool, str]:
        environment = self.build.environment() | {"FUZZ_TARGET": target, "PROJ_NETWORK": "OFF"}
        # libFuzzer hears of UBSan's findings, and so keeps the input, only through a signal.
        environment["UBSAN_OPTIONS"] += ":abort_on_error=1"
        return capture(["env", "-C", folder, *words], environment, limit_s)

    def program(self) -> list[str]:
        return [*self.build.launcher, str(self.build.folder / "fuzz")]

    def fuzz(
        self, target: str, most_seeds: int | None, flags: list[str], limit_s: int = 600
    ) -> tuple[bool, str]:
        """Flags may name a folder, which then keeps the inputs that cover something new."""
        folder = self.inputs.with_name(target)
        shutil.copytree(self.inputs, folder)
        seeds = folder / "seeds"
        seeds.mkdir()
        for kept in KEPT.glob(f"{target}/*"):
            shutil.copy(kept, seeds)
        for number, seed in enumerate(self.seeds.get(target, [])[:most_seeds]):
            (seeds / f"{number:05}").write_bytes(seed)
        if target in SEEDED_BY_THEMSELVES:
            ok, output = self.call(folder, target, f"FUZZ_SEEDS={seeds}", *self.program())
            if not ok:
                return ok, output
        findings = self.build.folder / "findings"
        findings.mkdir(exist_ok=True)
        common = [f"-artifact_prefix={findings}/{target}-", *ALWAYS]
        if target in ("sql", "query"):
            common.append("-dict=words")
        # libFuzzer would take a seed's place from the order in which the folder lists it.
        (folder / "list").write_text(",".join(sorted(map(str, seeds.iterdir()))))
        words = [*self.program(), *common, "-seed_inputs=@list", *flags]
        return self.call(folder, target, *words, limit_s=limit_s)


@contextmanager
def rigged(build: builds.Build, geosieve: Path) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="geosieve-fuzz-") as scratch:
        inputs = Path(scratch) / "inputs"
        inputs.mkdir()
        write_inputs(inputs, geosieve)
        (inputs / "words").write_bytes(b"".join(b'"%s"\n' % word for word in fuzz_seeds.words()))
        yield Rig(build, inputs, fuzz_seeds.all_seeds(inputs))


def figure(name: str, output: str) -> int:
    found = re.findall(rf"{name}: +(\d+)", output)
    return int(found[-1]) if found else 0


def briefly(build: builds.Build, geosieve: Path, jobs: int) -> Outcome:
    """On the objects that the tests under ASan have built. Each target counts as one test."""
    if not replace(build, targets=("fuzz",)).compile(jobs):
        return verdict(False, "they could not be built")

    def attempt(target: str) -> Outcome:
        kept = len(list(KEPT.glob(f"{target}/*")))
        runs = BRIEF_RUNS[target] + BRIEF_SEEDS + kept
        ok, output = rig.fuzz(target, BRIEF_SEEDS, [*REPEATABLY, f"-runs={runs}"])
        ok &= figure("number_of_executed_units", output) >= runs
        print(f"{'' if ok else output}{target}: {runs} inputs", flush=True)
        return verdict(ok, target)

    total = Outcome()
    with rigged(build, geosieve) as rig, ThreadPoolExecutor(jobs) as pool:
        for outcome in pool.map(attempt, BRIEF_RUNS):
            total.add(outcome)
    return total


def guided(folder: Path) -> builds.Build:
    sanitized = builds.address_sanitized(folder)
    compilers = ("CMAKE_C_COMPILER=clang-14", "CMAKE_CXX_COMPILER=clang++-14")
    options = (*sanitized.options, *compilers)
    return replace(sanitized, folder=folder / "guided", options=options, targets=("fuzz",))


def processor_s() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def at_length(rig: Rig, target: str, seconds: int) -> bool:
    corpus = rig.build.folder / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    before_s = processor_s()
    flags = [f"-max_total_time={seconds}", str(corpus)]
    ok, output = rig.fuzz(target, None, flags, limit_s=seconds + 1200)
    (rig.build.folder / f"{target}.log").write_text(output)
    runs, edges = figure("number_of_executed_units", output), figure(" cov", output)
    if not ok:
        print(*(line for line in output.splitlines() if not re.match(r"#\d|\tNEW", line)), sep="\n")
    print(f"{target}: {runs} inputs in {processor_s() - before_s:.0f} s, {edges} edges", flush=True)
    return ok


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"default: {' '.join(BRIEF_RUNS)}")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--jobs", type=int, default=2, help="compilers to run at once")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    arguments = parser.parse_args()

    folder = arguments.build.resolve()
    build = guided(folder)
    if not build.compile(arguments.jobs):
        return 1
    with rigged(build, folder / "geosieve") as rig:
        targets = arguments.targets or BRIEF_RUNS
        failed = [target for target in targets if not at_length(rig, target, arguments.seconds)]
    if failed:
        print(f"FAILED {', '.join(failed)}: the inputs are in {build.folder / 'findings'}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
