#!/usr/bin/env python3
"""Interrupts every command, and checks that it leaves no half-written file and no process.

Each command gets SIGINT, as from a terminal, and SIGTERM, as from a scheduler. The signal comes at a
random moment, and in another run as soon as the command writes a file. ULYSSES_SEED seeds the moments.
"""

import json
import os
import random
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from common import LAUNCHER, open_files, ulysses, verdict

EXIT_SECONDS = 30
COMMANDS = [
    "attend --seq 32K --window 63,0 -o out.safetensors",
    "train --seq 256 --steps 100000 --save run --save-every 1",
    "train --seq 256 --steps 100000 --recompute --offload .",
    "generate --model {model} --prompt a --max-tokens 100K --ignore-end --spill . --resident 64",
    "eval --model {model} --task needle --lengths 256,512,1K,2K -o report",
    "compare --lengths 256,2K --strategies ulysses --warm-up 2 --no-predictions -o report",
    "plan --model {model} --seq 4K --gpus 2 --hardware local",
    "doctor",
]


def is_whole(file: Path) -> bool:
    try:
        return has_expected_ending(file)
    except (ValueError, struct.error):
        return False


def has_expected_ending(file: Path) -> bool:
    data = file.read_bytes()
    if file.suffix == ".safetensors":
        start = 8 + struct.unpack_from("<Q", data)[0]
        entries = json.loads(data[8:start]).values()
        ends = [each["data_offsets"][1] for each in entries if "data_offsets" in each]
        return bool(len(data) == start + max(ends))
    if file.suffix == ".json":
        return isinstance(json.loads(data), dict)
    endings = {".html": b"</html>\n", ".csv": b"\n"}
    if file.suffix in endings:
        return data.endswith(endings[file.suffix])
    return file.name == ".ulysses-lock"


def files_in(folder: Path) -> list[Path]:
    return [Path(top, name) for top, _, names in os.walk(folder) for name in names]


def is_writing(pid: int, folder: Path) -> bool:
    """Looks for an open temporary file. /proc shows one with no name as # and a number."""
    return any(
        file.is_relative_to(folder)
        and (file.suffix == ".tmp" or file.name.startswith("#"))
        for file in open_files(pid)
    )


def has_ended(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return True
    return False


def interrupt(command: str, sent: signal.Signals, delay: float | None) -> bool:
    """Sends the signal after the delay or, if that is None, once the command is writing a file."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run = subprocess.Popen(
            [str(LAUNCHER), *command.split()],
            cwd=folder,
            env=os.environ | {"ULYSSES_JAVA_OPTS": f"-Djava.io.tmpdir={folder}"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

        def wait(seconds: float, until: Callable[[], bool]) -> bool:
            end = time.monotonic() + seconds
            while time.monotonic() < end and run.poll() is None:
                if until():
                    return True
                time.sleep(0.0005)
            return False

        problems = []
        if delay is not None:
            wait(delay, lambda: False)
        elif not wait(10 * EXIT_SECONDS, lambda: is_writing(run.pid, folder)):
            problems.append("it was not seen to write")
        if run.poll() is None:
            (os.killpg if sent == signal.SIGINT else os.kill)(run.pid, sent)
        wait(EXIT_SECONDS, lambda: False)
        problems += [f"{f.name} is left" for f in files_in(folder) if not is_whole(f)]
        if not has_ended(run.pid):
            problems.append("a process is left")
            os.killpg(run.pid, signal.SIGKILL)
        messages = run.communicate()[1]
        if run.returncode not in (0, -sent, 128 + sent) or "\tat " in messages:
            problems.append(f"it ended with {run.returncode}: {messages}")
    moment = "while it writes" if delay is None else f"after {delay:.1f} s"
    claim = f"{command.split()[0]}, {sent.name} {moment}"
    return verdict(not problems, "; ".join([claim, *problems]))


def main() -> int:
    # A shell starts background jobs with SIGINT ignored, which children would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    moments = random.Random(os.environ.get("ULYSSES_SEED", "0"))
    results = []
    with tempfile.TemporaryDirectory() as model:
        ulysses("train", "--steps", 0, "--save", model)
        for command in (each.format(model=model) for each in COMMANDS):
            for sent in (signal.SIGINT, signal.SIGTERM):
                results.append(interrupt(command, sent, moments.uniform(0.1, 6)))
                if " -o " in command or "--save" in command:
                    results.append(interrupt(command, sent, None))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
