"""What the checks share: paths, running the `ulysses` launcher, and printing results."""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
LAUNCHER = ROOT / "ulysses"
EMULATOR = ROOT / "native/target/emulator"
# A trained model that is not in the repository. Checks that need it are skipped without it.
STORIES = ROOT.parent / "shared/model-cases/stories260K"
GIB = 2**30

Part = TypeVar("Part", bound=Callable[..., object])


def run(*command: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a command that is allowed to fail, and captures what it prints."""
    words = [str(word) for word in command]
    return subprocess.run(words, cwd=cwd, capture_output=True, text=True, check=False)


def output_of(done: subprocess.CompletedProcess[str]) -> str:
    """Returns a command's standard output, or ends the check if the command failed."""
    if done.returncode != 0:
        sys.exit(f"{shlex.join(done.args)} failed:\n{done.stderr}")
    return done.stdout


def ulysses(*arguments: object, cwd: Path | None = None, prefix: str = "") -> str:
    """Returns the output of `ulysses`. The prefix, such as `mpirun -n 4`, goes before it."""
    return output_of(run(*shlex.split(prefix), LAUNCHER, *arguments, cwd=cwd))


def ulysses_json(*arguments: object, cwd: Path | None = None, prefix: str = "") -> Any:
    """Runs `ulysses` with --json, and returns the one object that it prints."""
    return json.loads(ulysses(*arguments, "--json", cwd=cwd, prefix=prefix))


def open_files(pid: int) -> list[Path]:
    """Returns the files that a process has open, or none if it ends or closes one meanwhile."""
    try:
        return [link.readlink() for link in Path(f"/proc/{pid}/fd").iterdir()]
    except OSError:
        return []


def verdict(passed: bool, claim: str) -> bool:
    """Prints a result and returns it, for checks that go on after a failure."""
    print("ok  " if passed else "FAIL", claim, flush=True)
    return passed


def expect(condition: object, claim: str) -> None:
    """Prints a result, and ends the check if it is a failure."""
    if not verdict(bool(condition), claim):
        sys.exit(1)


def parse_parts(
    parser: argparse.ArgumentParser, *parts: Part
) -> tuple[argparse.Namespace, list[Part]]:
    """Parses a command line that may name some of a check's parts. The default is all of them."""
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(by_name)}")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(by_name):
        parser.error(f"there is no part {unknown.pop()}")
    return args, [by_name[name] for name in args.parts or by_name]
