#!/usr/bin/env python3
"""Times ulysses4j's causal attention on the CPU beside PyTorch's, and prints Markdown tables.

The contestants take turns and each keeps its best time, so that a spell of outside load
does not slow only one of them. Ratios are of times: below 1, the first is faster.
"""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from comparison import (
    LAUNCHER,
    PEERS,
    ROOT,
    count,
    java_version,
    parser_for,
    processor_name,
    run,
    torch_blas,
)

HEADS = 8
TORCH, TORCH_BF16, OURS = "PyTorch", "PyTorch-bf16", "f32"
OUR_OPTIONS = {
    OURS: "--ranks 1 --dtype f32",
    "bf16": "--ranks 1 --dtype bf16",
    "f16": "--ranks 1 --dtype f16",
    "ulysses": "--ranks 4 --dtype f32 --strategy ulysses",
    "ring": "--ranks 4 --dtype f32 --strategy ring",
}


@dataclass(frozen=True)
class Problem:
    seq: int
    dim: int

    @property
    def forward_gflop(self) -> float:
        return 4e-9 * HEADS * self.dim * self.seq * (self.seq + 1) / 2

    def __str__(self) -> str:
        return f"{self.seq}, {self.dim}"


@dataclass(frozen=True)
class Times:
    forward: float
    backward: float

    def best(self, other: "Times") -> "Times":
        return Times(
            min(self.forward, other.forward), min(self.backward, other.backward)
        )

    def over(self, other: "Times") -> str:
        return (
            f"{self.forward / other.forward:.2f} / {self.backward / other.backward:.2f}"
        )

    def gflops(self, problem: Problem) -> str:
        gflop = problem.forward_gflop
        return f"{gflop / self.forward:.0f} / {2.5 * gflop / self.backward:.0f}"


Results = dict[Problem, dict[str, Times]]


def parse_args(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = parser_for(__doc__, rounds=3)
    add = parser.add_argument
    add("--seq", type=count, nargs="+", default=[4096, 16384], help="lengths")
    add("--dim", type=count, nargs="+", default=[64, 128], help="head dims")
    add(
        "--repeat",
        type=count,
        help="timed passes a turn; if None, 8 up to 8K tokens and 1 above",
    )
    others = [TORCH, TORCH_BF16, *(name for name in OUR_OPTIONS if name != OURS)]
    add(
        "--beside",
        nargs="+",
        choices=others,
        default=others,
        help="what else to time, beside our f32",
    )
    return parser.parse_args(arguments)


def command(contestant: str, problem: Problem, args: argparse.Namespace) -> list[str]:
    repeat = args.repeat or (8 if problem.seq <= 8192 else 1)
    shared = (
        f"--causal --seq {problem.seq} --heads {HEADS} --dim {problem.dim}"
        f" --threads {args.threads} --repeat {repeat}"
    ).split()
    if contestant in (TORCH, TORCH_BF16):
        dtype = "--dtype=f32" if contestant == TORCH else "--dtype=bf16"
        return [args.python, str(PEERS / "torch_attention.py"), dtype, *shared]
    ours = f"attend --device cpu --json {OUR_OPTIONS[contestant]}".split()
    return [LAUNCHER, *ours, *shared]


def measure(args: argparse.Namespace) -> tuple[Results, dict[str, Any]]:
    """Returns the best times, and each contestant's last report."""
    results: Results = {Problem(seq, dim): {} for seq in args.seq for dim in args.dim}
    reports = {}
    for turn in range(1, args.rounds + 1):
        for problem, best in results.items():
            for name in (OURS, *args.beside):
                report = json.loads(run(command(name, problem, args)))
                times = Times(report["forwardSeconds"], report["backwardSeconds"])
                best[name] = times.best(best.get(name, times))
                reports[name] = report
                progress = f"round {turn}, {problem}, {name}: {times.gflops(problem)}"
                print(progress, "GFLOP/s", file=sys.stderr)
    return results, reports


def our_version() -> str:
    match = re.search(r"<version>(.*?)</version>", (ROOT / "pom.xml").read_text())
    return match[1] if match else "unknown"


def print_table(
    title: str, results: Results, names: Sequence[str], baseline: str
) -> None:
    measured = next(iter(results.values()))
    names = [name for name in names if name in measured]
    if not names or baseline not in measured:
        return
    header = ["Tokens, dim", f"{baseline}, GFLOP/s"]
    for name in names:
        header += [f"{name}, GFLOP/s", f"Time, {name} / {baseline}"]
    rows = [header, ["---"] + ["---:"] * (len(header) - 1)]
    for problem, times in results.items():
        row = [str(problem), times[baseline].gflops(problem)]
        for name in names:
            row += [times[name].gflops(problem), times[name].over(times[baseline])]
        rows.append(row)
    print(f"\n{title}\n")
    for row in rows:
        print("|", " | ".join(row), "|")


def main() -> None:
    args = parse_args()
    java = java_version()
    results, reports = measure(args)
    print(f"{processor_name()}, {args.threads} threads.")
    print(f"ulysses4j {our_version()} ({reports[OURS]['kernel']}) on {java}.")
    if TORCH in reports:
        print(f"PyTorch {reports[TORCH]['torch']} {torch_blas(args.python)}.")
    print(f"Causal, {HEADS} heads, best of {args.rounds} rounds.")
    print("Cells are forward / backward. A ratio of times below 1 is faster.")
    print_table("Our f32 against PyTorch's", results, [OURS], TORCH)
    print_table("Our bf16 against PyTorch's", results, ["bf16"], TORCH_BF16)
    print_table("Our 16-bit types against our f32", results, ["bf16", "f16"], OURS)
    print_table("Four ranks against one, in f32", results, ["ulysses", "ring"], OURS)


if __name__ == "__main__":
    main()
