#!/usr/bin/env python3
"""Checks how the traffic and memory of `ulysses attend` scale, up to a million tokens."""

import resource
import sys
from typing import Any

from common import GIB, ulysses_json, verdict

WINDOW = "--causal --window 1023,0"


def attend(arguments: str) -> Any:
    return ulysses_json("attend", *arguments.split())


def within_a_tenth(what: str, values: list[float]) -> bool:
    listed = ", ".join(f"{value:,.0f}" for value in values)
    return verdict(max(values) <= 1.1 * min(values), f"{what}: {listed}")


def check_strategy(strategy: str) -> list[bool]:
    def run(tokens: int, ranks: int) -> dict[str, Any]:
        return attend(f"--strategy {strategy} --seq {tokens} --ranks {ranks} {WINDOW}")

    by_ranks = {ranks: run(16384, ranks) for ranks in (2, 4, 8)}
    by_length = {16384: by_ranks[4], 49152: run(49152, 4), 163840: run(163840, 4)}
    results = [
        within_a_tenth(
            f"{strategy}, P x peak bytes for P = 2, 4, 8",
            [ranks * report["peakBytes"] for ranks, report in by_ranks.items()],
        ),
        within_a_tenth(
            f"{strategy}, peak bytes / N for 16K, 48K, 160K",
            [report["peakBytes"] / tokens for tokens, report in by_length.items()],
        ),
    ]
    for ranks in by_ranks:
        # No mask here: the ring does not send blocks that a mask hides, and the formula counts all.
        report = attend(f"--strategy {strategy} --seq 2048 --ranks {ranks}")
        shard = 2048 // ranks * 8 * (64 + 64) * 4  # one rank's K and V, in bytes
        expected = {
            "ulysses": [2 * shard * (ranks - 1) // ranks] * 2,
            "ring": [shard * (ranks - 1), 2 * shard * (ranks - 1)],
        }[strategy]
        sent = [report["forwardBytesSent"], report["backwardBytesSent"]]
        text = f"{strategy} on {ranks} sends {sent}; the formula gives {expected}"
        results.append(verdict(sent == expected, text))
    return results


def check_million() -> bool:
    attend(f"--seq 1M --heads 4 --dim 64 --dtype bf16 {WINDOW}")
    largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    resident = largest * (1 if sys.platform == "darwin" else 1024)
    return verdict(resident < 12 * GIB, f"1M tokens: {resident / GIB:.2f} GiB resident")


def main() -> int:
    results = [*check_strategy("ulysses"), *check_strategy("ring"), check_million()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
