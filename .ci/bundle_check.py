#!/usr/bin/env python3
"""Rehearses the GPU check from its packed bundle, on one emulated H100.

`whole` runs the check unchanged, and publishes its timings into a copy of the docs. `trap` and `hang`
plant a trap or an endless loop in a Hopper kernel. `tuning` runs the bundle's kernel variants together
with broken ones. NVIDIA's ncu and compute-sanitizer cannot run on the emulator, so scripts replace them.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import EMULATOR, ROOT, expect, run
from fatbins import RESOURCES, attention_fatbin, embedded_ptx

Json = dict[str, Any]
FAMILY = "hopper_bf16_128"
HARDWARE = "attention/src/main/resources/io/github/ulysses4j/attention/hardware"
PARAMS_BYTES = 728
QUERIES_OFFSET = 636  # of the query count in the kernel's struct Params, in bytes
SELF_TEST_QUERIES = (
    269  # the query count of the self-test that a kernel passes before its first use
)

# The hang keeps writing to memory, or else the emulator would detect a deadlock and end it.
FAULTS = {
    "trap": "@planted trap;",
    "hang": "PLANTED: @planted red.global.add.u32 [retired_blocks], 1; @planted bra PLANTED;",
    "nothing-written": "@planted ret;",
}
STAND_IN = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do
  [ "$1" != --export ] || echo 'a profile' >"$2"
  shift 2
done
exec "$@"
"""


def plant(classes: Path, fault: str, passes_self_test: bool) -> Path:
    """Writes a faulty forward kernel into a folder that comes first on the class path."""
    kernel = f"forward_{FAMILY}"
    spared = SELF_TEST_QUERIES if passes_self_test else -1
    code = (
        "{ .reg .pred planted; .reg .b32 queries;"
        f" ld.param.u32 queries, [{kernel}_param_0+{QUERIES_OFFSET}];"
        f" setp.ne.s32 planted, queries, {spared}; {FAULTS[fault]} }}"
    )
    ptx = embedded_ptx(attention_fatbin(FAMILY))
    expect(
        f"{kernel}_param_0[{PARAMS_BYTES}]" in ptx,
        "Params has the size that QUERIES_OFFSET was worked out for",
    )
    body = ptx.index("{", ptx.index(f".entry {kernel}(")) + 1
    file = classes / RESOURCES / f"attention_{FAMILY}.fatbin"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(f"{ptx[:body]}\n{code}{ptx[body:]}\0".encode())
    return file


@dataclass(frozen=True)
class Bundle:
    folder: Path
    work: Path
    python: str

    def run(self, name: str, status: int, *options: str) -> Json:
        output = self.work / name
        variables = {
            "LD_LIBRARY_PATH": str(EMULATOR),
            "CUDA_EMULATOR_ARCH": "sm_90",
            "CUDA_EMULATOR_DEVICES": "1",
            "PATH": f"{self.work / 'tools'}:{os.environ['PATH']}",
        }
        command = [str(self.folder / "gpu-check"), "-o", name, "--jobs", "2"]
        done = subprocess.run(
            [*command, "--python", self.python, *options],
            cwd=self.work,
            env=os.environ | variables,
            check=False,
        )
        expect(done.returncode == status, f"{name}: the exit status is {status}")
        files = sorted(each.name for each in output.iterdir())
        expect(files == ["logs.zip", "report.json", "report.md"], "it left three files")
        return json.loads((output / "report.json").read_text())

    @contextmanager
    def planted(self, fault: str, passes_self_test: bool) -> Iterator[None]:
        file = plant(self.folder / "classes", fault, passes_self_test)
        try:
            yield
        finally:
            file.unlink()


def statuses(report: Json) -> dict[str, str]:
    return {step["name"]: step["status"] for step in report["suites"]}


def results(points: list[Json], contestant: str) -> dict[str, Json]:
    return {
        point["name"]: each
        for point in points
        for each in point["measurements"]
        if each["contestant"] == contestant
    }


def whole(bundle: Bundle) -> None:
    report = bundle.run("whole", 0, "--also", "test -d tools")
    ran = {name for name, status in statuses(report).items() if status == "PASSED"}
    both = ["suites.cli.ReferenceCases.OnFourRanks", "sanitizer.racecheck"]
    both += ["heavy.stress", "heavy.nccl-ranks"]
    wanted = {*both, *(f"{name} on Ampere" for name in both), "also.1"}
    wanted |= {"suites.bindings.cuda.KernelTest", "suites.bindings.nccl.NcclCommTest"}
    wanted |= {"heavy.million-on-1", "heavy.million-on-4"}
    expect(wanted <= ran, f"these steps passed, among others: {sorted(wanted)}")
    check_timings(report)
    publish(bundle, report)


def check_timings(report: Json) -> None:
    ours = results(report["timings"], "shipped")
    expect(list(ours) == report["grid"], f"all {len(ours)} points were timed")
    passes = {name: each["detail"] for name, each in ours.items() if "ward " in name}
    on_ampere = ("f32", "latent backward")
    expect(
        passes
        == {n: "cuda-sm80" if n.startswith(on_ampere) else "cuda-sm90" for n in passes},
        f"every pass but {on_ampere} ran on Hopper's kernels",
    )
    # On the CPU, PyTorch has no cuDNN, no dropout or gradient of a bias in flash, and no backward
    # pass in flex.
    lacking = {
        "flash": "softcap|dropout|trainable",
        "efficient": "softcap",
        "flex": "dropout|backward",
    }
    for peer, pattern in lacking.items():
        found = results(report["timings"], peer)
        absent = [name for name, each in found.items() if not each["seconds"]]
        expected = [name for name in found if re.search(pattern, name)]
        expect(
            found and absent == expected, f"{peer} agrees with ours wherever it runs"
        )
    short, long = results(report["timings"], "transformers").values()
    expect(short["seconds"] and long["seconds"], "transformers took its steps")


def publish(bundle: Bundle, report: Json) -> None:
    root = bundle.work / "checkout"
    shutil.copytree(ROOT / HARDWARE, root / HARDWARE)
    (root / "docs").mkdir()
    shutil.copy(ROOT / "README.md", root)

    def refusal(changed: Json) -> str:
        file = bundle.work / "changed.json"
        file.write_text(json.dumps(changed))
        return run(ROOT / "jmh/record.py", f"--root={root}", file).stderr

    expect("emulator" in refusal(report), "emulated times are not published")
    report["machine"]["emulator"] = False
    report["machine"]["doctor"]["gpus"][0]["name"] = "NVIDIA H100 80GB HBM3"
    report["revision"] = "abc1234"
    pruned = report | {"timings": report["timings"][1:]}
    expect("1 points were not timed" in refusal(pruned), "nor is a pruned grid")
    light = [s for s in report["suites"] if not s["name"].startswith("heavy.")]
    expect(
        refusal(report | {"suites": light}) == ""
        and "4 did not run" in (root / "README.md").read_text(),
        "the README counts the heavy steps that did not run",
    )
    sentences = set_known_times(report["timings"])
    expect(refusal(report) == "", "a real card's report is published")
    for words in sentences:
        expect(words in (root / "README.md").read_text(), f"the README says '{words}'")
    record = json.loads((root / "jmh/results/h100.json").read_text())
    [long] = [
        p for p in record["points"] if p["case"] == "forward d128 causal 128K 16:16"
    ]
    rate = f"attention.forward = {round(long['flops'] / long['seconds'] / 1e12)}\n"
    expect(
        rate in (root / HARDWARE / "h100.txt").read_text(), "the planner has its rate"
    )
    expect("commit abc1234" in (root / "README.md").read_text(), "the README names it")


def set_known_times(points: list[Json]) -> list[str]:
    """Replaces the emulator's times, and returns what the record's summary must then say."""
    our_seconds = {
        "backward d96 causal 4K 32:8": 4.0,
        "masked forward d128 dense 4x8K 16:16": 1.2,
        "decode d128 full 128K 4:1": 2.0,
        "16-query decode d128 full 128K 32:8": 1.25,
        "train d128 causal 128K 32:8": 5.0,
    }
    peer_seconds = {
        "cudnn": 1.5,
        "flash": 2.5,
        "efficient": 6.0,
        "flex": 1.25,
        "transformers": 6.0,
    }
    for point in points:
        point["flops"] = 2.967e15 if point["flops"] else 0
        point["bytes"] = 3e12 if point["bytes"] else 0
        for each in point["measurements"]:
            ours = our_seconds.get(point["name"], 1.0)
            each["seconds"] = peer_seconds.get(each["contestant"], ours)
    return [
        "is 1.25 times as fast as PyTorch's fastest back end at the median",
        "1.25 times as fast as FlexAttention at the median of 29 points, and 1.04 times at the worst (masked forward d128 dense",
        "0.31 times at the worst (backward d96 causal 4K 32:8). It is slower at 2 points",
        "2967 TFLOP/s backward (2.50 times the flash back end)",
        "a copy's 3000 GB/s",
        "With 1 query: 100% at 16:16, 100% at 32:8, 50% at 4:1.",
        "With 16 queries: 80% at 32:8, 100% at 4:1.",
        "593 TFLOP/s, or 60.0% of the card's peak of 989. It is 1.20 times as fast as transformers",
    ]


def trap(bundle: Bundle) -> None:
    for passes_self_test in (True, False):
        with bundle.planted("trap", passes_self_test):
            check_fallback_to_ampere(
                bundle, f"trap-{passes_self_test}".lower(), "FAILED"
            )


def hang(bundle: Bundle) -> None:
    with bundle.planted("hang", True):
        check_fallback_to_ampere(bundle, "hang", "TIMED_OUT", "--limit", "30")


def check_fallback_to_ampere(
    bundle: Bundle, name: str, status: str, *more: str
) -> None:
    options = ["--kernels", "auto", "--only", "memcheck,million-on-1,timings"]
    report = bundle.run(
        name, 1, *options, "--points", "^f.* d(64|128) c.* 1K 4:1", *more
    )
    expected = {"sanitizer.memcheck": status, "heavy.million-on-1": status}
    expected |= {f"{step} on Ampere": "PASSED" for step in expected}
    expect(statuses(report) == expected, f"the steps ended as {expected}")
    broken, sound = results(report["timings"], "shipped").values()
    expect(
        broken["status"] == status and not broken["seconds"], "its point has no time"
    )
    expect(sound["detail"] == "cuda-sm90", "the next point ran on a new process")
    [ampere] = results(report["timings"], "ampere").values()
    expect(ampere["detail"] == "cuda-sm80", "Ampere's time stands under its own name")


def tuning(bundle: Bundle) -> None:
    variants = bundle.work / "variants"
    shutil.copytree(bundle.folder / "variants", variants)
    sound = ["shipped", *(each.name for each in variants.iterdir())]
    for fault in FAULTS:
        plant(variants / fault, fault, True)
        (variants / fault / "variant.properties").write_text("points=^forward.*causal")
    options = ["--tune", "--variants", str(variants), "--limit", "30"]
    options += ["--points", r"(d\d+ causal|d128 full) 16K 4:1"]
    options += ["--profile", "(shipped|tiling-1) backward d128 causal 4K 32:8"]
    report = bundle.run("tuning", 1, *options)
    for name in sound:
        found = [each["status"] for each in results(report["tuning"], name).values()]
        expect(set(found) == {"PASSED"}, f"{name} passed at its {len(found)} points")
    for fault, words in zip(
        FAULTS, ("LAUNCH_FAILED", "silence", "never written"), strict=True
    ):
        broken, *others = results(report["tuning"], fault).values()
        expect(words in broken["detail"], f"{fault}: {broken['detail']}")
        expect(all(each["seconds"] for each in others), "its other kernels were timed")
    with zipfile.ZipFile(bundle.work / "tuning/logs.zip") as archive:
        profiles = [n for n in archive.namelist() if n.endswith(".ncu-rep")]
    passed = list(statuses(report).values()) == ["PASSED"] * 2
    expect(passed and len(profiles) == 2, "the archive has both profiles")


def main() -> None:
    parts = {each.__name__: each for each in (whole, trap, hang, tuning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="with torch and transformers")
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--keep", type=Path, help="a new folder for the reports")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = (args.keep or Path(temporary)).resolve()
        (work / "tools").mkdir(parents=True)
        for tool in ("ncu", "compute-sanitizer"):
            (work / "tools" / tool).write_text(STAND_IN)
            (work / "tools" / tool).chmod(0o755)
        archive = work / "bundle.tar.xz"
        subprocess.run([ROOT / "samples/gpu-check/pack", archive], check=True)
        subprocess.run([ROOT / "native/build", "emulator"], check=True)
        subprocess.run(["tar", "-C", work, "-xf", archive], check=True)
        for name in args.only or parts:
            parts[name](Bundle(work / "ulysses4j-gpu-check", work, args.python))
    print("The rehearsal passed.")


if __name__ == "__main__":
    main()
