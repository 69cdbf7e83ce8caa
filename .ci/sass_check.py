#!/usr/bin/env python3
"""Checks that the fast attention kernels use tensor cores and no local memory, in every cubin.

A Hopper kernel must also have its matrix products and TMA loads in its main loops, and start with
the number of registers that its setmaxnreg instructions expect. This script reads the built kernels,
and needs cuobjdump and nvdisasm on PATH.
"""

import argparse
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fatbins import (
    AMPERE_FAMILIES,
    DECODE_FAMILIES,
    HOPPER_FAMILIES,
    KERNELS,
    attention_fatbin,
    dump,
    launch_shapes,
)

FAST_FAMILIES = [
    family
    for family in AMPERE_FAMILIES
    if re.fullmatch(r"(plain_\w+|general_f32)_(64|128)", family)
] + HOPPER_FAMILIES
FAST_FAMILIES += [family for family in DECODE_FAMILIES if not family.endswith("_256")]
REGISTERS_PER_SM = 65536
# The KiB of shared memory in an SM, for each GPU that runs the cubins of an architecture.
SHARED_KIB = {"sm_80": {"sm_80": 164, "sm_86 and sm_89": 100}, "sm_90a": {"sm_90": 228}}


@dataclass(frozen=True)
class Usage:
    registers: int
    local_bytes: int


def by_kernel(listing: str) -> Iterator[tuple[tuple[str, str], str]]:
    """Cuts cuobjdump's listing into the text of each (architecture, kernel)."""
    cubins = re.split(r"^arch = (\w+)$", listing, flags=re.MULTILINE)
    for arch, cubin in zip(cubins[1::2], cubins[2::2], strict=True):
        kernels = re.split(r"^\s*Function (?:: )?(\w+):?$", cubin, flags=re.MULTILINE)
        for name, text in zip(kernels[1::2], kernels[2::2], strict=True):
            yield (arch, name), text


def usages(fatbin: Path) -> dict[tuple[str, str], Usage]:
    found = {}
    for key, text in by_kernel(dump("--dump-resource-usage", fatbin)):
        size = {name: int(value) for name, value in re.findall(r"(\w+):(\d+)", text)}
        found[key] = Usage(size["REG"], size["STACK"] + size["LOCAL"])
    return found


def opcodes(sass: str) -> list[str]:
    return re.findall(r"/\*[0-9a-f]+\*/\s+(?:@\S+\s+)?([A-Z]\w*)", sass)


def opcodes_in_inner_loops(sass: str) -> set[str]:
    """Returns the opcodes inside two nested loops: the one over strips, and one over tiles."""
    code = [
        (int(address, 16), opcode, rest)
        for address, opcode, rest in re.findall(
            r"/\*([0-9a-f]+)\*/\s+(?:@\S+\s+)?([A-Z]\w*)([^;]*);", sass
        )
    ]
    loops: dict[int, int] = {}
    last_exit = max(address for address, opcode, _ in code if opcode == "EXIT")
    for address, opcode, rest in code:
        if opcode == "BRA" and address < last_exit:
            loops[int(rest.split()[-1], 16)] = address
    return {
        opcode
        for address, opcode, _ in code
        if sum(start <= address <= end for start, end in loops.items()) >= 2
    }


def judge_hopper(sass: str, usage: Usage, threads: int) -> tuple[bool, str]:
    looped = sorted(opcodes_in_inner_loops(sass) & {"HGMMA", "UTMALDG"})
    at_entry = REGISTERS_PER_SM // threads // 8 * 8
    passed = len(looped) == 2 and usage.registers == at_entry
    return passed, (
        f"{' and '.join(looped) or 'no product'} in the main loops, "
        f"{usage.registers} of {at_entry} registers at entry"
    )


def check_family(family: str) -> Iterator[bool]:
    fatbin = attention_fatbin(family)
    shapes = launch_shapes(fatbin)
    usage = usages(fatbin)
    sass = dict(by_kernel(dump("--dump-sass", fatbin)))
    hopper = family in HOPPER_FAMILIES
    architectures = ("sm_90a",) if hopper else ("sm_80", "sm_90")
    expected = {(arch, name) for arch in architectures for name in shapes}
    for key in sorted(expected | sass.keys()):
        if key in sass:
            code = opcodes(sass[key])
            if hopper:
                threads = shapes[key[1]]["threads"]
                passed, text = judge_hopper(sass[key], usage[key], threads)
            else:
                passed, text = "HMMA" in code, f"{code.count('HMMA')} HMMA"
            accesses = code.count("LDL") + code.count("STL")
            passed &= accesses == 0 and usage[key].local_bytes == 0
            text += f", {accesses} LDL or STL, {usage[key].local_bytes} bytes of local memory"
        else:
            passed, text = False, f"not in {fatbin.name}"
        print("ok  " if passed else "FAIL", f"{key[1]} on {key[0]}: {text}", flush=True)
        yield passed


def blocks_per_sm(shape: dict[str, int], registers: int, shared_kib: int) -> int:
    """Registers are allocated 8 at a time, and the system takes 1 KiB for each block."""
    return min(
        REGISTERS_PER_SM // (math.ceil(registers / 8) * 8 * shape["threads"]),
        shared_kib * 1024 // (shape["shared"] + 1024),
    )


def print_table() -> None:
    fatbins = sorted(KERNELS.glob("attention_*.fatbin"))
    if not fatbins:
        sys.exit(
            f"There is no attention kernel in {KERNELS}. Run native/build kernels."
        )
    print(
        "| Kernel | Queries x keys | Threads | Shared (KiB) | Registers "
        "| Local memory (bytes) | Blocks per SM |\n|---|---:|---:|---:|---:|---:|---|"
    )
    for fatbin in fatbins:
        shapes = launch_shapes(fatbin)
        for (arch, name), usage in sorted(usages(fatbin).items()):
            if arch in SHARED_KIB:
                shape = shapes[name]
                blocks = ", ".join(
                    f"{blocks_per_sm(shape, usage.registers, kib)} on {gpu}"
                    for gpu, kib in SHARED_KIB[arch].items()
                )
                print(
                    f"| `{name}` | {shape['queries']} x {shape['keys']} "
                    f"| {shape['threads']} | {shape['shared'] / 1024:g} "
                    f"| {usage.registers} | {usage.local_bytes} | {blocks} |"
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--table",
        action="store_true",
        help="instead, print every attention kernel's tile shape and resources, in Markdown",
    )
    if parser.parse_args().table:
        print_table()
        return
    results = [passed for family in FAST_FAMILIES for passed in check_family(family)]
    if not all(results):
        sys.exit(
            "These kernels must use tensor cores, and keep every value in registers."
        )


if __name__ == "__main__":
    main()
