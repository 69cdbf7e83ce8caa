#!/usr/bin/env python3
"""Compares the cost model's times with measurements, and `auto` with the best strategy.

Run it on an idle machine. On a shared host, other tenants can slow the calibration or the measured
steps by half. So each sweep runs three times, with a new calibration each time, and a point's best
predicted time is compared with its best measured time.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from common import parse_parts, ulysses, ulysses_json, verdict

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


def times(folder: Path) -> list[bool]:
    (folder / "model.json").write_text(json.dumps(MODEL))
    results = []
    for name, options in SWEEPS.items():
        pairs: dict[str, list[tuple[float, float]]] = defaultdict(list)
        memory = 0.0
        for _ in range(RUNS):
            sweep = f"compare --device cpu --ranks 4 --warm-up 5 {options}"
            for point in ulysses_json(*sweep.split(), cwd=folder)["points"]:
                pair = point["predictedStepSeconds"], point["stepSeconds"]
                pairs[point["strategy"]].append(pair)
                peak = point["predictedPeakBytes"] / point["peakBytes"]
                memory = max(memory, abs(peak - 1))
        for strategy, each in pairs.items():
            error = min(p for p, _ in each) / min(m for _, m in each) - 1
            runs = ", ".join(f"{p / m - 1:+.0%}" for p, m in each)
            claim = f"{name}, {strategy}: time is {error:+.0%} off ({runs})"
            results.append(verdict(abs(error) <= 0.25, claim))
        results.append(verdict(memory <= 0.1, f"{name}: memory is within {memory:.1%}"))
    return results


def auto(folder: Path) -> list[bool]:
    table = ulysses("bench", "Auto", cwd=folder)
    print(table)
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    for row in table.splitlines():
        cells = [cell.strip() for cell in row.split("|")[1:-1]]
        if cells and cells[-1][0].isdigit():
            ratios[cells[1]][cells[0]] = float(cells[-1])
    results = [verdict(len(ratios) > 0, f"{len(ratios)} jobs ran over slowed links")]
    for job, of in ratios.items():
        worst = max(of.values())
        claim = f"{job}: auto takes {of['auto']} of the best, and the worst {worst}"
        results.append(verdict(of["auto"] <= 1.1 and worst >= 1.5, claim))
    return results


def speed(folder: Path) -> list[bool]:
    command = "plan --model llama-3-70b --seq 1M --gpus 4096"
    start = time.monotonic()
    ulysses(*command.split(), cwd=folder)
    seconds = time.monotonic() - start
    return [verdict(seconds < 2, f"plan answers for 4,096 GPUs in {seconds:.2f} s")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    _, parts = parse_parts(parser, speed, times, auto)
    ulysses("--version")  # builds now, so that no part times the build
    with tempfile.TemporaryDirectory() as folder:
        results = [passed for part in parts for passed in part(Path(folder))]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
