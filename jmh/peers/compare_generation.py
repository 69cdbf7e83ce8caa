#!/usr/bin/env python3
"""Times `ulysses generate` on the CPU beside transformers, in f32.

Both continue the same prompt with the same weights, and their tokens must agree. They take turns,
each in a new process, and each keeps its best prefill and its best decoding.
"""

import argparse
import json
import random
import string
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
    parser = parser_for(__doc__, rounds=3)
    add = parser.add_argument
    add("--seq", type=count, default=8192, help="tokens in the prompt")
    add("--tokens", type=count, default=128, help="new tokens")
    add("--vocabulary", type=count, default=8192, help="the vocabulary's size")
    add(
        "--ranks",
        type=count,
        nargs="+",
        default=[1, 4],
        help="our rank counts to time",
    )
    return parser.parse_args(arguments)


def contestants(args: argparse.Namespace, folder: Path) -> dict[str, list[str]]:
    """Writes the model and the prompt, and returns each contestant's command."""
    model = write_model(folder, args.vocabulary, 2 * args.seq)
    prompt = folder / "prompt.txt"
    prompt.write_text(
        "".join(random.Random(0).choices(string.ascii_letters, k=args.seq))
    )
    shared = [
        f"--model={model}",
        f"--prompt-file={prompt}",
        f"--max-tokens={args.tokens}",
        f"--threads={args.threads}",
    ]
    ours = [LAUNCHER, "generate", "--device=cpu", "--json", "--ignore-end", *shared]
    return {MODEL_PEER: [args.python, str(PEERS / "torch_generation.py"), *shared]} | {
        f"--ranks {ranks}": [*ours, f"--ranks={ranks}"] for ranks in args.ranks
    }


def measure(args: argparse.Namespace) -> tuple[dict[str, float], dict[str, float], str]:
    """Returns the best prefill seconds, the best tokens a second, and the peer's versions."""
    reports: dict[str, list[dict[str, Any]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        commands = contestants(args, Path(folder))
        for turn in range(1, args.rounds + 1):
            for name, command in commands.items():
                report = json.loads(run(command))
                reports.setdefault(name, []).append(report)
                if report["ids"] != reports[MODEL_PEER][0]["ids"]:
                    sys.exit(
                        f"{name} chose {report['ids']}, not {reports[MODEL_PEER][0]['ids']}."
                    )
                print(
                    f"round {turn}, {name}: {report['prefillSeconds']:.2f} s, then"
                    f" {report['decodeTokensPerSecond']:.1f} tokens/s",
                    file=sys.stderr,
                )
    prefill = {
        name: min(r["prefillSeconds"] for r in of) for name, of in reports.items()
    }
    decode = {
        name: max(r["decodeTokensPerSecond"] for r in of)
        for name, of in reports.items()
    }
    return prefill, decode, reports[MODEL_PEER][0]["versions"]


def main() -> None:
    args = parse_args()
    prefill, decode, versions = measure(args)
    print_setting(args, versions)
    print(
        "| | Prefill, s | Speed-up | Decode, tokens/s | Speed-up |\n|---|---:|---:|---:|---:|"
    )
    for name in prefill:
        print(
            f"| {name} | {prefill[name]:.2f} | {prefill[MODEL_PEER] / prefill[name]:.2f}"
            f" | {decode[name]:.1f} | {decode[name] / decode[MODEL_PEER]:.2f} |"
        )


if __name__ == "__main__":
    main()
