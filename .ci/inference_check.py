#!/usr/bin/env python3
"""Checks `ulysses generate` against the model cases, and that a model learns the needle task."""

import argparse
import json
import os
import re
import shlex
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import EMULATOR, ROOT, STORIES, parse_parts, ulysses, ulysses_json, verdict

CASES = ROOT / "samples/transformer/src/test/resources/model-cases"
EMULATED = (
    f"env LD_LIBRARY_PATH={shlex.quote(str(EMULATOR))}"
    " CUDA_EMULATOR_DEVICES=4 CUDA_EMULATOR_ARCH="
)


def references() -> list[tuple[Path, dict[str, Any]]]:
    found = []
    for folder in (CASES / "tiny-llama", CASES / "tiny-qwen2", STORIES):
        if not folder.is_dir():
            print(f"Skipped: {folder} is not there.")
            continue
        listed = json.loads((folder / "reference.json").read_text())["greedy"]
        found += [(folder, it) for it in (listed if folder == STORIES else [listed])]
    return found


def check_greedy(name: str, prefix: str, options: str) -> bool:
    wrong = []
    for folder, case in references():
        ids = ",".join(map(str, case["prompt_ids"]))
        prompt = (
            f"--prompt={case['prompt']}" if "prompt" in case else f"--prompt-ids={ids}"
        )
        arguments = [
            f"--model={folder}",
            prompt,
            f"--max-tokens={len(case['new_ids'])}",
        ]
        report = ulysses_json(
            "generate", "--page=16", *arguments, *options.split(), prefix=prefix
        )
        same_text = (
            "text" not in case or case["prompt"] + report["text"] == case["text"]
        )
        if report["ids"] != case["new_ids"] or not same_text:
            wrong.append(folder.name)
    return verdict(not wrong, f"greedy tokens {name} {' '.join(wrong)}")


def threads(_: argparse.Namespace) -> list[bool]:
    return [
        check_greedy(f"on {n} ranks", "", f"--device cpu --ranks {n}")
        for n in range(1, 5)
    ]


def processes(args: argparse.Namespace) -> list[bool]:
    return [
        check_greedy(
            f"in {n} processes of MPI {index}", f"{mpirun} -n {n}", "--device cpu"
        )
        for index, mpirun in enumerate(args.mpirun)
        for n in range(1 + index, 5, len(args.mpirun))
    ]


def gpus(args: argparse.Namespace) -> list[bool]:
    ways = [(f"sm_{80 + n % 2 * 10}", "", f"--ranks {n}") for n in range(1, 5)]
    ways += [("sm_80", f"{mpirun} -n 2", "") for mpirun in args.mpirun[:1]]
    return [
        check_greedy(
            f"on {arch} {ranks or 'under mpirun'}",
            f"{EMULATED}{arch} {mpirun}",
            f"--device cuda --dtype f32 {ranks}",
        )
        for arch, mpirun, ranks in ways
    ]


def needle(_: argparse.Namespace) -> list[bool]:
    """Runs `train` and `eval` as docs/evaluation.md gives them, and `eval` without training too."""
    section = (
        (ROOT / "docs/evaluation.md").read_text().split("## A model that learns")[1]
    )
    train, evaluate = (
        [*shlex.split(line), "--device=cpu"]
        for line in re.findall(r"^\./ulysses (.*)", section, re.MULTILINE)
    )
    start = time.monotonic()
    ulysses(*train)
    minutes = (time.monotonic() - start) / 60
    model = evaluate.index("--model")
    after, before = (
        ulysses_json(*arguments)["scores"][0]["score"]
        for arguments in (evaluate, evaluate[:model] + evaluate[model + 2 :])
    )
    return [
        verdict(minutes < 20, f"training on the needle takes {minutes:.1f} minutes"),
        verdict(
            after >= 0.8 and before == 0,
            f"it finds {after:.0%}, untrained {before:.0%}",
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mpirun", action="append", default=[], help="an mpirun command line"
    )
    args, parts = parse_parts(parser, threads, processes, gpus, needle)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        results = [passed for part in parts for passed in part(args)]
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
