#!/usr/bin/env python3
"""Times a step of `ulysses train` on the CPU beside one of transformers, in f32.

Both train the same weights on the same row, and their losses must agree. They take turns, and each
keeps its best step.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from comparison import (
    LAUNCHER,
    MODEL_PEER,
    PEERS,
    count,
    parser_for,
    print_setting,
    run,
    write_model,
)


def parse_args(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = parser_for(__doc__, rounds=2)
    add = parser.add_argument
    add("--seq", type=count, default=8192, help="tokens in the row")
    add("--vocabulary", type=count, default=8192, help="the vocabulary's size")
    add("--ranks", type=count, nargs="+", default=[1], help="our rank counts to time")
    add("--steps", type=count, default=4, help="steps a turn; the first ones warm up")
    return parser.parse_args(arguments)


def contestants(args: argparse.Namespace, folder: Path) -> dict[str, list[str]]:
    """Writes the model and the row, and returns each contestant's command."""
    model, data = write_model(folder, args.vocabulary, args.seq), folder / "row.jsonl"
    ids = random.Random(0).choices(range(args.vocabulary), k=args.seq)
    data.write_text(json.dumps({"input_ids": ids}))
    ours = [LAUNCHER, "train", "--device=cpu", "--json", f"--data={data}"]
    shared = [f"--model={model}", f"--steps={args.steps}", f"--threads={args.threads}"]
    commands = {
        MODEL_PEER: [
            args.python,
            str(PEERS / "torch_training.py"),
            f"--data={data}",
            *shared,
        ]
    }
    for ranks in args.ranks:
        commands[f"--ranks {ranks}"] = [
            *ours,
            f"--seq={args.seq}",
            f"--ranks={ranks}",
            "--lr=1e-3",
            *shared,
        ]
    return commands


def measure(args: argparse.Namespace) -> tuple[dict[str, float], str]:
    """Returns each contestant's best seconds, and the peer's versions."""
    steps: dict[str, list[dict[str, Any]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        commands = contestants(args, Path(folder))
        for turn in range(1, args.rounds + 1):
            for name, command in commands.items():
                reports = [json.loads(line) for line in run(command).splitlines()]
                steps.setdefault(name, []).extend(reports)
                for found, expected in zip(reports, steps[MODEL_PEER], strict=False):
                    if not abs(found["loss"] - expected["loss"]) < 1e-3:
                        sys.exit(
                            f"{name} has the loss {found['loss']}, not {expected['loss']}."
                        )
                times = ", ".join(f"{report['seconds']:.1f} s" for report in reports)
                print(f"round {turn}, {name}: {times}", file=sys.stderr)
    best = {name: min(step["seconds"] for step in steps[name]) for name in steps}
    return best, steps[MODEL_PEER][0]["versions"]


def main() -> None:
    args = parse_args()
    best, versions = measure(args)
    print_setting(args, versions)
    print("| | Step, s | Tokens/s | Speed-up |\n|---|---:|---:|---:|")
    for name, seconds in best.items():
        print(
            f"| {name} | {seconds:.1f} | {args.seq / seconds:.0f} | {best[MODEL_PEER] / seconds:.2f} |"
        )


if __name__ == "__main__":
    main()
