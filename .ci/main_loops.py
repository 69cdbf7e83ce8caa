"""Counts the instructions that a warp runs for one unmasked tile, from a Hopper kernel's SASS."""

import heapq
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Instruction:
    address: int
    opcode: str
    is_conditional: bool
    target: int | None  # of a branch


def instructions(sass: str) -> list[Instruction]:
    found = []
    pattern = r"/\*([0-9a-f]+)\*/\s+(@\S+\s+)?([A-Z]\w*)([^;]*);"
    for address, guard, opcode, rest in re.findall(pattern, sass):
        target = int(rest.split()[-1], 16) if opcode == "BRA" else None
        conditional = bool(guard) or (opcode == "BRA" and "," in rest)
        found.append(Instruction(int(address, 16), opcode, conditional, target))
    return found


def shortest_cycle(code: list[Instruction], start: int) -> list[Instruction]:
    """Returns the shortest path from an instruction back to itself, or [] without one."""
    index_of = {each.address: index for index, each in enumerate(code)}
    came_from: dict[int, int] = {}
    queue = [(0, start, -1)]
    while queue:
        length, index, previous = heapq.heappop(queue)
        if index in came_from:
            continue
        if length > 0:
            came_from[index] = previous
            if index == start:
                path = [previous]
                while path[-1] != start:
                    path.append(came_from[path[-1]])
                return [code[each] for each in reversed(path)]
        each = code[index]
        ends = each.opcode in ("BRA", "EXIT", "BPT", "RET") and not each.is_conditional
        following = [] if ends or index + 1 == len(code) else [index + 1]
        if each.target is not None:
            following.append(index_of[each.target])
        for after in following:
            heapq.heappush(queue, (length + 1, after, index))
    return []


def tile_loop(sass: str) -> list[Instruction]:
    """Returns the shortest cycle that has a matrix product.

    That is the path of a tile that needs no mask and no rescaling, and whose waits all succeed at
    once.
    """
    code = instructions(sass)
    cycles = [
        shortest_cycle(code, index)
        for index, each in enumerate(code)
        if each.opcode == "HGMMA"
    ]
    return min((cycle for cycle in cycles if cycle), key=len, default=[])
