"""What the scripts that time ulysses4j beside a peer share."""

import argparse
import json
import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

PEERS = Path(__file__).resolve().parent
ROOT = PEERS.parent.parent
LAUNCHER = str(ROOT / "ulysses")
MODEL_PEER = "transformers"
MODEL = {
    "model_type": "llama",
    "num_hidden_layers": 4,
    "hidden_size": 512,
    "intermediate_size": 1408,
    "num_attention_heads": 8,
}


def count(text: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]*)(K?)", text)
    if not match:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a positive count, such as 3 or 4K"
        )
    return int(match[1]) * (1024 if match[2] else 1)


def processors() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run(arguments: Sequence[str]) -> str:
    try:
        done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"Cannot run {arguments[0]}: {error.strerror}.")
    if done.returncode != 0:
        sys.exit(f"{shlex.join(arguments)} failed:\n{done.stderr}")
    return done.stdout


def processor_name() -> str:
    """Adds the family and model, since a virtual machine's name may omit the generation."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    facts = dict(re.findall(r"^(.*?)\s*: (.*)", text, re.MULTILINE))
    if not {"model name", "cpu family", "model"} <= facts.keys():
        return platform.processor() or platform.machine()
    return (
        f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"
    )


def java_version() -> str:
    """Asks the JDK that the launcher picks, which need not be the one on PATH."""
    script = '. "$0/.mvn/find-jdk.sh" && find_jdk && "$JAVA_HOME/bin/java" --version'
    return run(["sh", "-c", script, str(ROOT)]).splitlines()[0]


def torch_blas(python: str) -> str:
    """Says whether a Python's PyTorch uses MKL, which is slow on some AMD processors."""
    script = "import torch; print(torch.backends.mkl.is_available())"
    has_mkl = run([python, "-c", script]).strip() == "True"
    return "with MKL" if has_mkl else "without MKL"


def parser_for(description: str | None, rounds: int) -> argparse.ArgumentParser:
    """Returns a parser with the options of every comparison."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--threads", type=count, default=processors(), help="for both sides")
    add("--rounds", type=count, default=rounds, help="turns for each contestant")
    add("--python", default=sys.executable, help="a Python that has the peer")
    return parser


def write_model(folder: Path, vocabulary: int, positions: int) -> Path:
    """Writes a model with random weights, which both sides load, and returns its folder."""
    config, model = folder / "config.json", folder / "model"
    sizes = {"vocab_size": vocabulary, "max_position_embeddings": positions}
    config.write_text(json.dumps(MODEL | sizes))
    untrained = ["train", "--device=cpu", "--seq=2", "--steps=0"]
    run([LAUNCHER, *untrained, f"--model={config}", f"--save={model}"])
    return model


def print_setting(args: argparse.Namespace, peer_versions: str) -> None:
    print(f"{processor_name()}, {args.threads} threads.")
    print(f"{java_version()}; {peer_versions} {torch_blas(args.python)}.\n")
