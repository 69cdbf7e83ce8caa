#!/usr/bin/env python3
"""Holds the cost model's times to measurements on this machine, and `auto` to the best strategy.

Run it while nothing else does. A neighbour on a shared host can slow a calibration, or the steps that
follow it, by half. So each sweep runs three times, with its own calibration, and a point's best
predicted time is held to its best measured one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from scale_check import LAUNCHER, verdict

RUNS = 3
STRATEGIES = "ulysses,ring,usp,allgather,distflash,megatron"
MODEL = {
    "model_type": "mistral",
    "vocab_size": 1024,
    "hidden_size": 256,
    "intermediate_size": 704,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "sliding_window": 2048,
}
SWEEPS = {
    "Causal attention": f"--strategies {STRATEGIES},colai --lengths 6K",
    "A window in bf16": f"--strategies {STRATEGIES} --lengths 24K --kv-heads 2"
    " --window 1023,0 --dtype bf16",
    "Training": f"--strategies {STRATEGIES} --lengths 8K --model model.json --recompute",
}


def ulysses(arguments: str, folder: str) -> str:
    command = [str(LAUNCHER), *arguments.split()]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{arguments} failed:\n{done.stderr}")
    return done.stdout


def times(folder: str) -> list[bool]:
    Path(folder, "model.json").write_text(json.dumps(MODEL))
    held = []
    for name, options in SWEEPS.items():
        pairs: dict[str, list[tuple[float, float]]] = defaultdict(list)
        memory = 0.0
        for _ in range(RUNS):
            sweep = f"compare --json --device cpu --ranks 4 --warm-up 5 {options}"
            for point in json.loads(ulysses(sweep, folder))["points"]:
                pair = point["predictedStepSeconds"], point["stepSeconds"]
                pairs[point["strategy"]].append(pair)
                peak = point["predictedPeakBytes"] / point["peakBytes"]
                memory = max(memory, abs(peak - 1))
        for strategy, each in pairs.items():
            error = min(p for p, _ in each) / min(m for _, m in each) - 1
            runs = ", ".join(f"{p / m - 1:+.0%}" for p, m in each)
            claim = f"{name}, {strategy}: time is {error:+.0%} off ({runs})"
            held.append(verdict(abs(error) <= 0.25, claim))
        held.append(verdict(memory <= 0.1, f"{name}: memory is within {memory:.1%}"))
    return held


def auto(folder: str) -> list[bool]:
    table = ulysses("bench Auto", folder)
    print(table)
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    for row in table.splitlines():
        cells = [cell.strip() for cell in row.split("|")[1:-1]]
        if cells and cells[-1][0].isdigit():
            ratios[cells[1]][cells[0]] = float(cells[-1])
    held = [verdict(len(ratios) > 0, f"{len(ratios)} jobs ran over slowed links")]
    for job, of in ratios.items():
        worst = max(of.values())
        claim = f"{job}: auto takes {of['auto']} of the best, and the worst {worst}"
        held.append(verdict(of["auto"] <= 1.1 and worst >= 1.5, claim))
    return held


def speed(folder: str) -> list[bool]:
    start = time.monotonic()
    ulysses("plan --model llama-3-70b --seq 1M --gpus 4096", folder)
    seconds = time.monotonic() - start
    return [verdict(seconds < 2, f"plan answers for 4,096 GPUs in {seconds:.2f} s")]


def main() -> None:
    parts = {"speed": speed, "times": times, "auto": auto}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        ulysses("--version", folder)
        held = [each for name in chosen for each in parts[name](folder)]
    sys.exit(0 if all(held) else 1)


if __name__ == "__main__":
    main()
