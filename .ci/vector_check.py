#!/usr/bin/env python3
"""Checks that the memory-bound kernels have 128-bit global loads and stores, and no local memory.

This script reads the built kernels, and needs cuobjdump and nvdisasm on PATH.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from common import verdict
from fatbins import KERNELS, RESOURCES, ROOT, dump
from sass_check import by_kernel, usages

READS = ("LDG.128",)
WRITES = ("STG.128",)
BOTH = READS + WRITES
# A kernel that only reads writes sums. Eight int8 codes have 64 bits.
ROWS = {
    "merge_rows": BOTH,
    "delta_rows": READS,
    "sink_gradient_parts": READS,
    "quantize_rows": ("LDG.128", "STG.64"),
    "dequantize_rows": ("LDG.64", "STG.128"),
}
ELEMENTWISE = {"fill_views": WRITES} | dict.fromkeys(
    ["copy_views", "copy_many_views", "cast_views", "add_views"], BOTH
)
MODEL = {"sum_of_squares": READS} | dict.fromkeys(
    [
        *("embed", "embed_backward", "rms_norm", "rms_norm_backward", "rotate"),
        *("swiglu", "swiglu_backward", "cross_entropy", "adamw"),
    ],
    BOTH,
)
SAMPLE_KERNELS = ROOT / "samples/transformer/target/classes" / RESOURCES


def wide_accesses(sass: str) -> list[str]:
    """Returns each global access of 64 or 128 bits without its other modifiers, as in LDG.128."""
    found = re.findall(r"\b(LDG|STG)\.\S*?\b(64|128)\b", sass)
    return [f"{opcode}.{bits}" for opcode, bits in found]


def check(fatbin: Path, wanted: Mapping[str, tuple[str, ...]]) -> Iterator[bool]:
    usage = usages(fatbin)
    sass = dict(by_kernel(dump("--dump-sass", fatbin)))
    for name, accesses in wanted.items():
        for arch in ("sm_80", "sm_90"):
            if (arch, name) not in sass:
                yield verdict(False, f"{name} on {arch}: not in {fatbin.name}")
                continue
            found = wide_accesses(sass[arch, name])
            used = usage[arch, name]
            counts = ", ".join(f"{found.count(each)} {each}" for each in accesses)
            yield verdict(
                set(accesses) <= set(found) and used.local_bytes == 0,
                f"{name} on {arch}: {counts}, {used.registers} registers,"
                f" {used.local_bytes} bytes of local memory",
            )


def main() -> None:
    results = [
        *check(KERNELS / "attention_rows.fatbin", ROWS),
        *check(KERNELS / "elementwise.fatbin", ELEMENTWISE),
        *check(SAMPLE_KERNELS / "transformer.fatbin", MODEL),
    ]
    if not all(results):
        sys.exit("These kernels must move vectors, and keep every value in registers.")


if __name__ == "__main__":
    main()
