"""Measures each layer beside its peer or limit, and rewrites the marked parts of docs/benchmarks.md.

jmh/report starts it. The rest of that page is written by hand, and is kept.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import compare_generation
import compare_training
import compare_with_torch as attention
from comparison import (
    LAUNCHER,
    MODEL_PEER,
    ROOT,
    java_version,
    processor_name,
    processors,
    run,
    torch_blas,
)

PAGE = ROOT / "docs" / "benchmarks.md"
UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
PASSES = {"FORWARD": 1, "BACKWARD": 2.5}
PEAK_FLOPS_PER_ITEM = 2 * 12 * 2**19  # as FmaPeak counts them


@dataclass(frozen=True)
class Row:
    case: str
    ours: float
    beside: str
    theirs: float
    is_limit: bool = False

    def __str__(self) -> str:
        ratio = self.theirs / self.ours
        if self.is_limit:
            result = f"{ratio:.0%} of its speed"
        elif round(ratio, 2) >= 1:
            result = f"{figure(ratio)} times as fast"
        else:
            result = f"**slower**: {figure(1 / ratio)} times as long"
        cells = self.case, spell(self.ours), self.beside, spell(self.theirs), result
        return f"| {' | '.join(cells)} |"


def figure(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def spell(seconds: float) -> str:
    unit = next((unit for unit, size in UNITS.items() if seconds >= size), "ns")
    return f"{figure(seconds / UNITS[unit])} {unit.replace('u', 'µ')}"


class Jmh:
    """Runs `ulysses bench`. Calling it with a benchmark's method and parameters gives the best time.

    JMH finishes one benchmark before it starts the next, so a busy spell on the host would slow
    only one side of a comparison. With several rounds, the sides take turns.
    """

    def __init__(self, arguments: str, *more: str, rounds: int = 1) -> None:
        self.rounds: list[list[dict[str, Any]]] = []
        for _ in range(rounds):
            with tempfile.NamedTemporaryFile() as file:
                output = "-rf", "json", "-rff", file.name
                run([LAUNCHER, "bench", *arguments.split(), *more, *output])
                self.rounds.append(json.loads(Path(file.name).read_text()))

    def __call__(self, method: str, **parameters: str) -> float:
        times: list[float] = []
        for results in self.rounds:
            (metric,) = (
                result["primaryMetric"]
                for result in results
                if result["benchmark"].endswith(f".{method}")
                and parameters.items() <= result.get("params", {}).items()
            )
            unit = UNITS[metric["scoreUnit"].removesuffix("/op")]
            times += (min(fork) * unit for fork in metric["rawData"])
        return min(times)

    def peak(self) -> float:
        return 1024 * PEAK_FLOPS_PER_ITEM / self("peak", items="1024")


def calls() -> Iterator[Row]:
    jmh = Jmh("Downcall|Allocation -f 2 -p bytes=4K")
    yield Row("A call into C", jmh("downcall"), "JNI", jmh("jni"))
    yield Row(
        "Allocating 4 KiB", jmh("pool"), "A confined `Arena`", jmh("confinedArena")
    )


def collectives(mpirun: str) -> Iterator[Row]:
    names = {
        "ALL_TO_ALL": "All-to-all",
        "STRIDED_ALL_TO_ALL": "All-to-all of strided heads",
        "ALL_GATHER": "All-gather",
        "REDUCE_SCATTER": "Reduce-scatter",
    }
    jmh = Jmh(
        f"Collective.*\\.(collective|copy)$ -p bytes=64M -p collective={','.join(names)}"
    )
    for key, name in names.items():
        ours, copy = (jmh(method, collective=key) for method in ("collective", "copy"))
        yield Row(f"{name}, 4 threads, 64 MiB each", ours, "A plain copy", copy, True)
    jmh = Jmh("Mpi", "-p", f"mpirun={mpirun}")
    case = "All-to-all, 2 processes, 256 MiB each"
    yield Row(case, jmh("fromJava"), "MPICH from C", jmh("fromC"))


def kernel() -> Iterator[Row]:
    jmh = Jmh(
        "Kernel.*(varied|peak) -p seq=16K -p dim=64,128 -p variant=PLAIN,NARROW,BLOCKS"
        " -wi 0 -i 2 -r 1 -jvmArgsAppend -Dulysses4j.threads=1",
        rounds=3,
    )
    masks = {"NARROW": "a window", "BLOCKS": "128-token blocks"}
    for dim in (64, 128):
        gflop = attention.Problem(16384, dim).forward_gflop
        for name, cost in PASSES.items():
            setting = {"pass": name, "dim": str(dim)}
            case = f"Attention {name.lower()}, 16K, dim {dim}, one thread"
            dense = jmh("varied", variant="PLAIN", **setting)
            yield Row(
                case, dense, "The FMA peak", cost * gflop * 1e9 / jmh.peak(), True
            )
            for variant, mask in masks.items():
                sparse = jmh("varied", variant=variant, **setting)
                yield Row(
                    f"… a tenth of the pairs, by {mask}", sparse, "All pairs", dense
                )


def matmul() -> Iterator[Row]:
    jmh = Jmh("Matmul|Kernel.*peak -p dtype=F32 -p layer=4Kx512x2816", rounds=2)
    least = 2 * 4096 * 512 * 2816 / jmh.peak()
    for result in jmh.rounds[0]:
        if product := result["params"].get("product"):
            case = f"Matmul 4096 × 512 × 2816, {product.lower().replace('_', ' ')}"
            yield Row(
                case, jmh("multiply", product=product), "The FMA peak", least, True
            )


def torch() -> Iterator[Row]:
    build = f"PyTorch {torch_blas(sys.executable)}"
    for ours, theirs, options in (
        (attention.OURS, attention.TORCH, "--rounds 2 --repeat 2 --seq 16K"),
        (attention.OURS, attention.TORCH, "--rounds 3 --seq 4K"),
        ("bf16", attention.TORCH_BF16, "--rounds 2 --seq 4K"),
    ):
        beside = dict.fromkeys(
            name for name in (ours, theirs) if name != attention.OURS
        )
        args = attention.parse_args([*options.split(), "--beside", *beside])
        for problem, times in attention.measure(args)[0].items():
            size = f"{problem.seq // 1024}K, dim {problem.dim}, {ours}"
            for name in ("forward", "backward"):
                mine, peer = (getattr(times[each], name) for each in (ours, theirs))
                yield Row(f"Attention {name}, {size}", mine, build, peer)


def model() -> Iterator[Row]:
    ours, peer = "--ranks 1", MODEL_PEER
    build = f"`{peer}` {torch_blas(sys.executable)}"
    best = compare_training.measure(compare_training.parse_args(["--steps", "3"]))[0]
    yield Row("A training step, 8K", best[ours], build, best[peer])
    prefill, rate, _versions = compare_generation.measure(
        compare_generation.parse_args([])
    )
    for name, ranks in ((ours, "1 rank"), ("--ranks 4", "4 ranks")):
        yield Row(f"Prefill, 8K, {ranks}", prefill[name], build, prefill[peer])
        yield Row(f"A token after it, {ranks}", 1 / rate[name], build, 1 / rate[peer])


def start_up() -> str:
    times = []
    for _ in range(5):
        start = time.monotonic()
        run([LAUNCHER, "attend", "--seq", "1K", "--device", "cpu"])
        times.append(time.monotonic() - start)
    spread = f"{min(times):.1f} to {max(times):.1f} s"
    return (
        f"Five runs of `./ulysses attend --seq 1K`, from start to exit, take {spread}."
    )


def machine() -> str:
    versions = (
        "import torch, transformers; print(torch.__version__, transformers.__version__)"
    )
    pytorch, transformers = run([sys.executable, "-c", versions]).split()
    report = json.loads(run([LAUNCHER, "attend", "--seq=1", "--device=cpu", "--json"]))
    return (
        f"{processor_name()}, {processors()} cores, kernel `{report['kernel']}`; {java_version()};\n"
        f"PyTorch {pytorch} {torch_blas(sys.executable)}, and `transformers` {transformers}."
    )


def table(rows: Iterator[Row]) -> str:
    header = "| Case | Ours | Beside | Its time | Result |\n|---|--:|---|--:|---|"
    return "\n".join([header, *map(str, rows)])


def marked(part: str) -> re.Pattern[str]:
    """Matches the page's text between a part's two marks."""
    start, end = f"<!-- jmh/report writes {part} from here -->\n", "\n<!-- to here -->"
    return re.compile(f"(?<={start}).*?(?={end})", re.DOTALL)


def main() -> None:
    parts: dict[str, Callable[[], str]] = {
        "machine": machine,
        "calls": lambda: table(calls()),
        "collectives": lambda: table(collectives(args.mpirun)),
        "kernel": lambda: table(kernel()),
        "matmul": lambda: table(matmul()),
        "torch": lambda: table(torch()),
        "model": lambda: table(model()),
        "start-up": start_up,
    }
    parser = argparse.ArgumentParser(prog="jmh/report", description=__doc__)
    parser.add_argument("--mpirun", required=True, help="MPICH's mpirun")
    parser.add_argument("-o", type=Path, default=PAGE)
    args = parser.parse_args()
    if args.o.is_dir() or not os.access(args.o.parent, os.W_OK):
        parser.error(f"cannot write {args.o}. Name a file in a writable folder")
    page = PAGE.read_text(encoding="utf-8")
    if missing := [part for part in parts if not marked(part).search(page)]:
        sys.exit(f"{PAGE} lacks the marks of {missing}. Restore them from git.")
    for part, measure in parts.items():
        text = measure()
        print(text, end="\n\n", flush=True)
        before, after = marked(part).split(page, maxsplit=1)
        page = before + text + after
    with tempfile.TemporaryDirectory(dir=args.o.parent) as folder:
        draft = Path(folder, args.o.name)
        draft.write_text(page, encoding="utf-8")
        draft.replace(args.o)


if __name__ == "__main__":
    main()
