#!/usr/bin/env python3
"""Checks `attend` under mpirun: stopped and killed ranks, memory leaks, and a first build."""

import argparse
import json
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from common import ROOT, open_files, parse_parts, ulysses, verdict

RANKS = 4
EARLIER = b"an earlier result"
TIMEOUT = 10
# The time after the timeout in which the other ranks must exit, and mpirun kill the stopped one.
ENDING_SECONDS = 5
PASSES = 10_000
# The most that a rank's resident memory may grow. A leak of 400 bytes a pass exceeds it.
SOAK_ALLOWANCE = 2 * 2**20


class Job:
    """One mpirun of `attend`, whose ranks leave their process ids in a folder."""

    def __init__(
        self, mpirun: str, folder: Path, arguments: str, root: Path, java_options: str
    ) -> None:
        self.folder = folder
        self.output = folder / "results" / "out.safetensors"
        self.output.parent.mkdir()
        self.output.write_bytes(EARLIER)
        rank = 'echo $$ >"pid${PMI_RANK-$OMPI_COMM_WORLD_RANK}" && exec "$@"'
        command = [
            *shlex.split(mpirun),
            "-n",
            str(RANKS),
            "sh",
            "-c",
            rank,
            "sh",
            str(root / "ulysses"),
        ]
        command += ["attend", "--device", "cpu", "--json", "-o", str(self.output)]
        settings = {**os.environ, "ULYSSES_JAVA_OPTS": java_options}
        with open(folder / "out", "w") as out, open(folder / "err", "w") as err:
            self.process = subprocess.Popen(
                command + arguments.split(),
                cwd=folder,
                env=settings,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    def pid(self, rank: int) -> int:
        return int((self.folder / f"pid{rank}").read_text())

    def errors(self) -> str:
        return (self.folder / "err").read_text()

    def messages(self) -> list[str]:
        return [
            line for line in self.errors().splitlines() if line.startswith("ulysses: ")
        ]

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 300
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The job never got far enough:\n{self.errors()}")
            time.sleep(0.005)

    def report(self) -> dict[str, float]:
        if self.process.wait(900) != 0:
            sys.exit(f"The job failed:\n{self.errors()}")
        report: dict[str, float] = json.loads((self.folder / "out").read_text())
        return report

    def is_writing(self) -> bool:
        """Looks at rank 0's open files, since the temporary output file may have no name."""
        with suppress(OSError, ValueError):  # rank 0 has not written its pid yet
            return any(
                it.parent == self.output.parent for it in open_files(self.pid(0))
            )
        return False

    def living_ranks(self) -> list[int]:
        return [rank for rank in range(RANKS) if self.resident_bytes(rank) > 0]

    def resident_bytes(self, rank: int) -> int:
        try:
            pages = int(Path(f"/proc/{self.pid(rank)}/statm").read_text().split()[1])
        except (OSError, ValueError):
            return 0
        return pages * os.sysconf("SC_PAGE_SIZE")

    def left_output_alone(self) -> bool:
        alone = list(self.output.parent.iterdir()) == [self.output]
        return alone and self.output.read_bytes() == EARLIER


@contextmanager
def start(
    mpirun: str, arguments: str, root: Path = ROOT, java_options: str = ""
) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        job = Job(mpirun, Path(folder).resolve(), arguments, root, java_options)
        try:
            yield job
        finally:
            for rank in job.living_ranks():
                with suppress(ProcessLookupError):
                    os.kill(job.pid(rank), signal.SIGKILL)
            job.process.terminate()
            job.process.wait()


def check_lost_rank(job: Job, rank: int, sent: signal.Signals, when: str) -> bool:
    what = f"{sent.name} to rank {rank} {when}"
    os.kill(job.pid(rank), sent)
    started = time.monotonic()
    try:
        status = job.process.wait(TIMEOUT + ENDING_SECONDS)
    except subprocess.TimeoutExpired:
        return verdict(False, f"{what}: mpirun did not end\n{job.errors()}")
    seconds = time.monotonic() - started
    time.sleep(0.5)  # mpirun need not wait for the ranks that it has killed
    named = [
        line
        for line in job.messages()
        if f"rank {rank}" in line.lower().split(": ", 1)[1]
    ]
    faults = {
        "the status is 0": status == 0,
        "ranks are left": bool(job.living_ranks()),
        "the output's folder has changed": not job.left_output_alone(),
        "no message names the rank": sent == signal.SIGSTOP and not named,
        "a signal is called unexpected": "Unexpected failure" in job.errors(),
    }
    found = [fault for fault, happened in faults.items() if happened]
    detail = f"{found}\n{job.errors()}" if found else "".join(named[:1])
    return verdict(
        not found, f"{what}: status {status} after {seconds:.1f} s. {detail}"
    )


def in_a_pass(mpirun: str, rank: int, sent: signal.Signals) -> bool:
    with start(
        mpirun, f"--seq 2K --causal --strategy ring --repeat 1K --timeout {TIMEOUT}"
    ) as job:
        job.wait_until(lambda: " of 1024)" in job.errors())
        return check_lost_rank(job, rank, sent, "in a pass")


def in_the_write(mpirun: str, rank: int, sent: signal.Signals) -> bool:
    arguments = f"--seq 32K --window 0,0 --timeout {TIMEOUT}"
    with start(mpirun, arguments) as job:
        job.wait_until(job.is_writing)
        return check_lost_rank(job, rank, sent, "in the write")


def stop(mpirun: str) -> list[bool]:
    """A rank is stopped, and the others time out and name it."""
    return [
        check(mpirun, rank, signal.SIGSTOP)
        for check in (in_a_pass, in_the_write)
        for rank in (2, 0)
    ]


def term(mpirun: str) -> list[bool]:
    """A rank is terminated during the write, and the earlier output file stays whole."""
    return [in_the_write(mpirun, rank, signal.SIGTERM) for rank in (2, 0)]


def soak(mpirun: str) -> list[bool]:
    """Neither the pool nor the resident memory grows over many passes."""
    arguments = (
        "--seq 64 --heads 4 --dim 16 --causal --strategy usp --ring-size 2 --repeat "
    )
    with start(mpirun, arguments + "2") as job:
        pool = job.report()["peakBytes"]

    # With the whole Java heap resident from the start, any growth is native memory.
    heap = "-Xms64m -Xmx64m -XX:+AlwaysPreTouch -XX:TrimNativeHeapInterval=500"
    # The optimising JIT compiler keeps allocating megabytes, so it compiles only the kernel.
    heap += " -XX:+UnlockDiagnosticVMOptions -XX:-DisplayVMOutput"
    heap += f" -XX:CompilerDirectivesFile={ROOT}/.ci/soak-compiler.json"
    samples = []
    with start(mpirun, arguments + str(PASSES), java_options=heap) as job:
        job.wait_until(lambda: f" of {PASSES})" in job.errors())
        while job.process.poll() is None:
            samples.append([job.resident_bytes(rank) for rank in range(RANKS)])
            time.sleep(0.1)
        peak = job.report()["peakBytes"]

    def resident(rank: int, first: float, last: float) -> float:
        window = samples[int(first * len(samples)) : int(last * len(samples))]
        return statistics.median(sample[rank] for sample in window)

    # Skip the first 40% of the run, in which the JIT compiler still allocates.
    growth = [
        resident(rank, 0.85, 0.95) - resident(rank, 0.4, 0.5) for rank in range(RANKS)
    ]
    listed = ", ".join(f"{change / 1024:+,.0f}" for change in growth)
    return [
        verdict(
            peak == pool,
            f"the pool's peak: {pool} bytes in 2 passes, {peak} in {PASSES}",
        ),
        verdict(
            max(growth) < SOAK_ALLOWANCE,
            f"each rank's resident KiB after warm-up: {listed}",
        ),
    ]


def kill_a_builder(root: Path) -> None:
    """Starts the launcher in an unbuilt checkout, and kills it while it holds the build lock."""
    with subprocess.Popen(
        [root / "ulysses", "--version"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as builder:
        first_line = next(iter(builder.stderr or []), "")
        os.killpg(builder.pid, signal.SIGKILL)
    if "building" not in first_line:
        sys.exit(f"The launcher did not start a build: {first_line}")


def build(mpirun: str) -> list[bool]:
    """All ranks start in an unbuilt checkout, and exactly one of them builds."""
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in filter(None, listing.split("\0")):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
        kill_a_builder(copy)
        with start(mpirun, "--seq 64", root=copy) as job:
            ranks = job.report()["ranks"]
            builds = sum("building" in line for line in job.messages())
    text = f"an unbuilt checkout, after a killed build: {ranks} ranks, {builds} built"
    return [verdict(ranks == RANKS and builds == 1, text)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mpirun", help="a command line that can start four ranks here")
    args, parts = parse_parts(parser, stop, term, soak, build)
    ulysses("--version")  # builds now, outside the checks' timeouts
    results = [passed for part in parts for passed in part(args.mpirun)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
