#!/usr/bin/env python3
"""Checks that the fast attention kernels use tensor cores and no local memory, in every cubin.

Hopper's must have their products and their loads in loops, and the registers at entry that their
setmaxnreg counts on. It reads the built kernels, and needs cuobjdump and nvdisasm on PATH.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fatbins import (
    HOPPER_FAMILIES,
    KERNELS,
    attention_fatbin,
    dump,
    embedded_ptx,
    kernels_of,
)

FAST_FAMILIES = [
    f"plain_{dtype}_{dim}" for dtype in ("bf16", "f16") for dim in (64, 128)
] + HOPPER_FAMILIES
REGISTERS_OF_AN_SM = 65536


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
    """Returns those that lie in two loops: a persistent kernel's over strips, and one over tiles."""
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
    at_entry = REGISTERS_OF_AN_SM // threads // 8 * 8
    passed = len(looped) == 2 and usage.registers == at_entry
    return passed, (
        f"{' and '.join(looped) or 'no product'} in the main loops, "
        f"{usage.registers} of {at_entry} registers at entry"
    )


def threads_of(kernel: str, fatbin: Path) -> int:
    pattern = rf"\.entry {kernel}\(.*?\.maxntid (\d+)"
    return int(re.findall(pattern, embedded_ptx(fatbin), re.DOTALL)[0])


def check_family(family: str) -> Iterator[bool]:
    fatbin = attention_fatbin(family)
    usage = usages(fatbin)
    sass = dict(by_kernel(dump("--dump-sass", fatbin)))
    hopper = family in HOPPER_FAMILIES
    architectures = ("sm_90a",) if hopper else ("sm_80", "sm_90")
    expected = {(arch, name) for arch in architectures for name in kernels_of(family)}
    for key in sorted(expected | sass.keys()):
        if key in sass:
            code = opcodes(sass[key])
            if hopper:
                threads = threads_of(key[1], fatbin)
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


def print_table() -> None:
    fatbins = sorted(KERNELS.glob("attention_*.fatbin"))
    if not fatbins:
        sys.exit(
            f"There is no attention kernel in {KERNELS}. Run native/build kernels."
        )
    print("| Kernel | Registers | Local memory (bytes) |\n|---|---:|---:|")
    for fatbin in fatbins:
        for (arch, name), usage in sorted(usages(fatbin).items()):
            if arch == "sm_80":
                print(f"| `{name}` | {usage.registers} | {usage.local_bytes} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--table",
        action="store_true",
        help="instead, print every attention kernel's resources on sm_80, in Markdown",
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
