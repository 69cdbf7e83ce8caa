#!/usr/bin/env python3
"""Checks `ulysses generate` against the model cases, and that a model learns the needle task."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from scale_check import LAUNCHER, verdict

ROOT = LAUNCHER.parent
CASES = ROOT / "samples/transformer/src/test/resources/model-cases"
STORIES = ROOT.parent / "shared" / "model-cases" / "stories260K"
EMULATED = (
    f"env LD_LIBRARY_PATH={shlex.quote(str(ROOT / 'native/target/emulator'))}"
    " CUDA_EMULATOR_DEVICES=4 CUDA_EMULATOR_ARCH="
)


def ulysses(arguments: list[str], launcher: str = "") -> str:
    command = [*shlex.split(launcher), str(LAUNCHER), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
    return done.stdout


def references() -> list[tuple[Path, dict[str, Any]]]:
    found = []
    for folder in (CASES / "tiny-llama", CASES / "tiny-qwen2", STORIES):
        if not folder.is_dir():
            print(f"Skipped: {folder} is not there.")
            continue
        listed = json.loads((folder / "reference.json").read_text())["greedy"]
        found += [(folder, it) for it in (listed if folder == STORIES else [listed])]
    return found


def check_greedy(name: str, launcher: str, options: str) -> bool:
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
        report = json.loads(
            ulysses(
                ["generate", "--json", "--page=16", *arguments, *options.split()],
                launcher,
            )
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
    """Runs the manual's two commands, and the second on the untrained model too."""
    section = (
        (ROOT / "docs/evaluation.md").read_text().split("## A model that learns")[1]
    )
    train, evaluate = (
        [*shlex.split(line), "--device=cpu", "--json"]
        for line in re.findall(r"^\./ulysses (.*)", section, re.MULTILINE)
    )
    start = time.monotonic()
    ulysses(train)
    minutes = (time.monotonic() - start) / 60
    model = evaluate.index("--model")
    after, before = (
        json.loads(ulysses(arguments))["scores"][0]["score"]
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
    parts = {part.__name__: part for part in (threads, processes, gpus, needle)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    parser.add_argument(
        "--mpirun", action="append", default=[], help="a launcher's command line"
    )
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        held = [each for name in args.parts or parts for each in parts[name](args)]
    sys.exit(0 if held and all(held) else 1)


if __name__ == "__main__":
    main()
