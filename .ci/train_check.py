#!/usr/bin/env python3
"""Checks `ulysses train` in runs that are too long for the tests, and with kills and a full disk.

Run it with a Python that has transformers and matplotlib. Name parts to run only those.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from common import GIB, LAUNCHER, ROOT, STORIES, output_of, parse_parts, run, verdict

TECHNIQUES = [
    "--zero 0",
    "--zero 3",
    "--recompute",
    "--tile 1K",
    "--offload .",
]

Steps = list[dict[str, Any]]


def command(arguments: str) -> list[str]:
    return [str(LAUNCHER), "train", "--device=cpu", "--json", *shlex.split(arguments)]


def attempt(arguments: str) -> subprocess.CompletedProcess[str]:
    return run(*command(arguments))


def steps_of(done: subprocess.CompletedProcess[str]) -> Steps:
    return [json.loads(line) for line in output_of(done).splitlines()]


def train(arguments: str) -> Steps:
    return steps_of(attempt(arguments))


def windowed_model(layers: int, width: int, inner: int, heads: int) -> str:
    config = {
        "model_type": "mistral",
        "vocab_size": 8192,
        "sliding_window": 1024,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": heads,
    }
    Path("config.json").write_text(json.dumps(config))
    return "--model config.json"


def contents(folder: str) -> dict[Path, bytes]:
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder): file.read_bytes() for file in files}


def stories(_: argparse.Namespace) -> bool:
    """A fine-tuned model loads in transformers, and has the same loss there."""
    if not STORIES.is_dir():
        print(f"Skipped: {STORIES} is not there.")
        return True
    text = json.loads((STORIES / "reference.json").read_text())["story"]["text"]
    Path("story.jsonl").write_text(json.dumps({"text": text}))

    def theirs(model: object) -> dict[str, Any]:
        script = ROOT / "jmh" / "peers" / "torch_training.py"
        done = run(sys.executable, script, f"--model={model}", "--data=story.jsonl")
        return steps_of(done)[0]

    before = theirs(STORIES)
    data = f"--data story.jsonl --seq {before['tokens']}"
    first = train(f"--model '{STORIES}' {data} --steps 5 --lr 3e-4 --save tuned")[0][
        "loss"
    ]
    ours, after = (
        train(f"--model tuned {data} --steps 1")[0]["loss"],
        theirs("tuned")["loss"],
    )
    return verdict(
        abs(first - before["loss"]) < 1e-5
        and abs(ours - after) < 1e-5
        and ours < first - 0.1,
        f"stories260K: {first:.6f} then {ours:.6f} here, "
        f"{before['loss']:.6f} then {after:.6f} in transformers",
    )


def curves(args: argparse.Namespace) -> bool:
    """After 300 steps, one rank and four ranks have nearly the same loss."""
    losses, results = {}, []
    for dtype, allowed in (("f32", 0.01), ("bf16", 0.03)):
        for ranks in (1, 4):
            steps = train(f"--steps 300 --dtype {dtype} --ranks {ranks}")
            losses[dtype, ranks] = [step["loss"] for step in steps]
        one, four = (fmean(losses[dtype, ranks][-50:]) for ranks in (1, 4))
        text = f"{dtype}, mean of the last 50 losses: {one:.5f} on one rank, {four:.5f} on four"
        results.append(verdict(abs(four / one - 1) < allowed, text))
    if args.plot:
        plot(losses, args.plot)
    return all(results)


def plot(losses: dict[tuple[str, int], list[float]], file: Path) -> None:
    import matplotlib.figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "curves"})
    figure = matplotlib.figure.Figure(figsize=(8, 3), layout="constrained")
    for axes, dtype in zip(
        figure.subplots(1, 2, sharey=True), ("f32", "bf16"), strict=True
    ):
        for ranks, label, width in ((1, "One rank", 2.5), (4, "Four ranks", 0.8)):
            axes.semilogy(
                range(1, 301), losses[dtype, ranks], label=label, linewidth=width
            )
        axes.set(title=dtype, xlabel="Step", ylabel="Loss")
        axes.set_yticks([0.25, 0.5, 1, 2, 4], ["0.25", "0.5", "1", "2", "4"])
        axes.minorticks_off()
        axes.label_outer()
        axes.legend()
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def longest(options: str, grain: int) -> int:
    """Returns the longest sequence, as a multiple of `grain`, whose step fits in 512 MiB a rank."""

    def estimate(grains: int) -> int:
        refusal = attempt(f"{options} --seq {grains * grain} --memory-limit 1").stderr
        return int(refusal.split(" bytes)")[0].rsplit("(", 1)[1])

    def fits(grains: int) -> bool:
        done = attempt(f"{options} --seq {grains * grain} --memory-limit 512M")
        return "a shorter --seq" not in done.stderr and bool(steps_of(done))

    guess = 4
    for _ in range(2):  # Newton's method, on the command's own estimate
        here, slope = estimate(guess), (estimate(guess + 2) - estimate(guess)) / 2
        guess = max(1, guess + int((GIB / 2 - here) // slope))
    grains = guess + 1
    if fits(grains):
        while fits(grains + 1):
            grains += 1
        return grains * grain
    return next(shorter for shorter in range(guess, 0, -1) if fits(shorter)) * grain


def lengths(args: argparse.Namespace) -> bool:
    """Eight ranks fit seven times one rank's length. --table adds the lengths with each technique."""
    model = windowed_model(4, 512, 1408, 8) + " --steps 1"
    if args.table:
        for count in range(1, len(TECHNIQUES) + 1):
            options = " ".join([model, *TECHNIQUES[min(1, count - 1) : count]])
            one, eight = (
                longest(f"{options} --ranks 1", 1024),
                longest(f"{options} --ranks 8", 8192),
            )
            print(
                f"| {TECHNIQUES[count - 1]} | {one // 1024}K | {eight // 1024}K |",
                flush=True,
            )
    too_long = longest(f"{model} --ranks 1", 1024) + 1024
    peak = train(f"{model} --ranks 8 --seq {7 * too_long} --memory-limit 512M")[0][
        "peakBytes"
    ]
    text = f"one rank fails at {too_long} tokens; eight take 7 times that in {peak / 2**20:.0f} MiB"
    return verdict(peak <= GIB / 2, text)


def million(_: argparse.Namespace) -> bool:
    """A step of a million tokens stays under 12 GiB."""
    options = (
        f"{windowed_model(2, 128, 512, 4)} --seq 1M --dtype bf16 --ranks 4 --steps 1"
    )
    with subprocess.Popen(
        command(options), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        step = json.loads(next(iter(process.stdout or [])))
        resident = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
    return verdict(
        resident < 12 * GIB and step["labels"] >= 2**20 - 2,
        f"1M tokens: {step['seconds']:.0f} s, {resident / GIB:.2f} GiB resident, "
        f"{step['peakBytes'] / GIB:.2f} GiB in a rank's pool",
    )


def await_new_file(process: subprocess.Popen[bytes], folder: str) -> None:
    def names() -> set[str]:
        return {name for _, _, files in os.walk(folder) for name in files}

    before = names()
    while process.poll() is None and names() <= before:
        time.sleep(0.0005)


def kills(args: argparse.Namespace) -> bool:
    """Runs that are killed and resumed end with the same files as an uninterrupted run."""
    options = "--seq 64 --steps 80 --dtype bf16 --schedule cosine --save-every 1 --resume --save"
    train(f"{options} unbroken")
    moments = random.Random(args.seed)
    whole = len(contents("unbroken"))
    killed = saving = 0
    while killed < 20:
        with subprocess.Popen(
            command(f"{options} broken"),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            if killed % 5 == 0:  # kill it while it starts and loads
                time.sleep(moments.uniform(0, 2.5))
            else:
                next(iter(process.stdout or []), None)
                time.sleep(moments.uniform(0, 1))
            if killed % 5 > 2:  # random moments alone may miss every save
                await_new_file(process, "broken")
            process.kill()
        if process.returncode != -9:
            break
        killed += 1
        saving += len(contents("broken")) not in (0, 1, whole)
    train(f"{options} broken")
    unshared = contents("broken").items() ^ contents("unbroken").items()
    differing = sorted({str(name) for name, _ in unshared})
    return verdict(
        process.returncode in (0, -9) and saving > 0 and not differing,
        f"after {killed} kills, {saving} of them in a save (seed {args.seed}), "
        f"the files that differ are {differing}",
    )


def disk(_: argparse.Namespace) -> bool:
    """If the disk fills up during the second checkpoint, the first checkpoint stays whole."""
    if run("sh", "-c", "unshare -rm true").returncode != 0:
        print("Skipped: mounting a small file system needs user namespaces.")
        return True
    train("--seq 64 --steps 1 --save first")
    size = sum(map(len, contents("first").values()))
    results = []
    for share in (1.1, 1.5, 1.95):
        resume = shlex.join(command("--steps 3 --save-every 1 --resume --save small"))
        script = (
            f"mkdir -p small && mount -t tmpfs -o size={int(share * size)} none small"
            f" && cp -r first/. small && {resume}; status=$?; cp -r small after{share}; exit $status"
        )
        done = run("unshare", "-rm", "sh", "-c", script)
        told = done.returncode == 1 and "No space left" in done.stderr
        same = contents(f"after{share}") == contents("first")
        results.append(verdict(told and same, done.stderr.splitlines()[-1]))
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seed", type=int, default=0, help="seeds the moments of the kills"
    )
    parser.add_argument(
        "--plot", type=lambda name: Path(name).resolve(), help="draw the curves"
    )
    parser.add_argument(
        "--table", action="store_true", help="print the table of lengths"
    )
    args, parts = parse_parts(parser, stories, kills, disk, curves, lengths, million)
    os.environ["HF_HUB_OFFLINE"] = "1"
    results = []
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            results.append(part(args))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
