#!/usr/bin/env python3
"""Checks that the fast attention kernels use tensor cores and no local memory, in every cubin.

A FlashAttention-3 kernel must also load with TMA, and start with the number of registers that its setmaxnreg
instructions expect. At dim 128, its loop may be no longer than FlashAttention-3's. This script reads
the built kernels, and needs cuobjdump and nvdisasm on PATH.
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
    WIDE_FAMILIES,
    attention_fatbin,
    dump,
    launch_shapes,
    needs_hopper,
)
from main_loops import tile_loop

FAST_FAMILIES = [
    family
    for family in AMPERE_FAMILIES
    if re.fullmatch(r"(plain_\w+|general_f32)_(64|128)", family)
] + HOPPER_FAMILIES
FAST_FAMILIES += [
    family
    for family in DECODE_FAMILIES
    if not re.fullmatch(r"decode_(f32|int8)_256", family)
]
FAST_FAMILIES += [family for family in WIDE_FAMILIES if needs_hopper(family)]
REGISTERS_PER_SM = 65536
# FlashAttention-3's instructions for one warp and one tile without a mask, and the pairs of that tile.
# They were counted in its causal kernels at dim 128, at commit 0251105a.
PEER_LOOPS = {"forward": (465, 128 * 128), "backward": (486, 64 * 128)}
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


def most_instructions(name: str, shape: dict[str, int]) -> int | None:
    """Returns the limit of a default kernel at dim 128, in proportion to its tile."""
    match = re.fullmatch(r"(\w+)_hopper_(unmasked_)?b?f16_128", name)
    if match is None:
        return None
    instructions, pairs = PEER_LOOPS[match[1]]
    return instructions * shape["queries"] * shape["keys"] // pairs


def judge_hopper(
    name: str, sass: str, usage: Usage, shape: dict[str, int]
) -> tuple[bool, str]:
    loop = [each.opcode for each in tile_loop(sass)]
    # A path with fewer exponentials than a thread has scores would not be a whole tile's.
    consumers = (shape["threads"] - 128) * shape["cluster"]
    is_whole = loop.count("MUFU") >= shape["queries"] * shape["keys"] // consumers
    most = most_instructions(name, shape)
    loads = opcodes(sass).count("UTMALDG")
    at_entry = REGISTERS_PER_SM // shape["threads"] // 8 * 8
    passed = is_whole and (most is None or len(loop) <= most) and loads > 0
    return passed and usage.registers == at_entry, (
        f"{len(loop)} instructions for a tile"
        + (f" (at most {most})" if most else "")
        + f", {loop.count('HGMMA')} HGMMA and {loop.count('MUFU')} MUFU among them"
        + f", {loads} UTMALDG, {usage.registers} of {at_entry} registers at entry"
    )


def check_family(family: str) -> Iterator[bool]:
    fatbin = attention_fatbin(family)
    shapes = launch_shapes(fatbin)
    usage = usages(fatbin)
    sass = dict(by_kernel(dump("--dump-sass", fatbin)))
    hopper = needs_hopper(family)
    architectures = ("sm_90a",) if hopper else ("sm_80", "sm_90")
    expected = {(arch, name) for arch in architectures for name in shapes}
    for key in sorted(expected | sass.keys()):
        if key in sass:
            code = opcodes(sass[key])
            if key[1].startswith("write_dq_"):
                passed, text = True, "no products"
            elif family in HOPPER_FAMILIES:
                passed, text = judge_hopper(
                    key[1], sass[key], usage[key], shapes[key[1]]
                )
            else:
                product = "HGMMA" if hopper else "HMMA"
                passed, text = product in code, f"{code.count(product)} {product}"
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
            "These kernels must use tensor cores, keep every value in registers, "
            "and keep their loops within the limits."
        )


if __name__ == "__main__":
    main()
