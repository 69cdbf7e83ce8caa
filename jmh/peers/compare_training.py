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

from compare_with_torch import (
    PEERS,
    ROOT,
    count,
    java_version,
    processor_name,
    processors,
    run,
)

PEER = "transformers"
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 4,
    "hidden_size": 512,
    "intermediate_size": 1408,
    "num_attention_heads": 8,
}


def parse_args(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--seq", type=count, default=8192, help="tokens in the row")
    add("--vocabulary", type=count, default=8192, help="the model's")
    add("--threads", type=count, default=processors(), help="for both sides")
    add(
        "--ranks", type=count, nargs="+", default=[1], help="ours; each is a contestant"
    )
    add("--rounds", type=count, default=2, help="turns for each contestant")
    add("--steps", type=count, default=4, help="steps a turn; the first ones warm up")
    add(
        "--python",
        default=sys.executable,
        help="a Python that has torch and transformers",
    )
    return parser.parse_args(arguments)


def contestants(args: argparse.Namespace, folder: Path) -> dict[str, list[str]]:
    """Writes the model and the row, and returns each contestant's command."""
    config, model, data = folder / "config.json", folder / "model", folder / "row.jsonl"
    sizes = {"vocab_size": args.vocabulary, "max_position_embeddings": args.seq}
    config.write_text(json.dumps(CONFIG | sizes))
    ids = random.Random(0).choices(range(args.vocabulary), k=args.seq)
    data.write_text(json.dumps({"input_ids": ids}))
    ours = [
        str(ROOT / "ulysses"),
        "train",
        "--device",
        "cpu",
        "--json",
        f"--data={data}",
    ]
    run([*ours, f"--model={config}", "--seq=2", "--steps=0", f"--save={model}"])
    shared = [f"--model={model}", f"--steps={args.steps}", f"--threads={args.threads}"]
    commands = {
        PEER: [args.python, str(PEERS / "torch_training.py"), f"--data={data}", *shared]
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
                for found, expected in zip(reports, steps[PEER], strict=False):
                    if not abs(found["loss"] - expected["loss"]) < 1e-3:
                        sys.exit(
                            f"{name} has the loss {found['loss']}, not {expected['loss']}."
                        )
                times = ", ".join(f"{report['seconds']:.1f} s" for report in reports)
                print(f"round {turn}, {name}: {times}", file=sys.stderr)
    best = {name: min(step["seconds"] for step in steps[name]) for name in steps}
    return best, steps[PEER][0]["versions"]


def main() -> None:
    args = parse_args()
    best, versions = measure(args)
    print(f"{processor_name()}, {args.threads} threads.")
    print(f"{java_version()}; {versions}.\n")
    print("| | Step, s | Tokens/s | Speed-up |\n|---|---:|---:|---:|")
    for name, seconds in best.items():
        print(
            f"| {name} | {seconds:.1f} | {args.seq / seconds:.0f} | {best[PEER] / seconds:.2f} |"
        )


if __name__ == "__main__":
    main()
