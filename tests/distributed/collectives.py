"""The arrays that devices exchange, parsed from the HLO text of a compiled program."""

import math
import re
from typing import NamedTuple

_COMPUTATION_PATTERN = re.compile(r"^(ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_COLLECTIVE_PATTERN = re.compile(r" = (.*?) ([\w-]*(?:all-|collective-|reduce-scatter)[\w-]*)\(")
_CALLEE_PATTERN = re.compile(r"\b(body|condition|calls|to_apply|\w+_computations?)=(\{.*?\}|%[\w.-]+)")
_ARRAY_PATTERN = re.compile(r"([a-z]+)(\d*)\[([\d,]*)\]")


class Transfer(NamedTuple):
    """One array that a collective delivers to each device.

    Attributes:
        loops: The enclosing loops, outermost first.
        source: The jitted functions and the operation from which it was traced.
    """

    operation: str
    shape: tuple[int, ...]
    byte_count: int
    loops: tuple[str, ...]
    source: str


def _parse_transfers(instruction, loops):
    collective = _COLLECTIVE_PATTERN.search(instruction)
    if collective is None:
        return
    result_types, operation = collective.groups()
    source = "".join(re.findall(r'op_name="(.*?)"', instruction))
    for _, bit_width, dimensions in _ARRAY_PATTERN.findall(result_types):
        shape = tuple(map(int, re.findall(r"\d+", dimensions)))
        byte_count = math.prod(shape) * int(bit_width or 8) // 8
        yield Transfer(operation=operation, shape=shape, byte_count=byte_count, loops=loops, source=source)


def find_transfers(compiled):
    """Return every transfer of a compiled program, once for each call site."""
    computations = _COMPUTATION_PATTERN.findall(compiled.as_text())
    bodies = {name: body for _, name, body in computations}

    def visit_computation(name, loops):
        for instruction in bodies[name].splitlines():
            yield from _parse_transfers(instruction, loops)
            for role, callees in _CALLEE_PATTERN.findall(instruction):
                for callee in re.findall(r"%([\w.-]+)", callees):
                    is_loop = role in ("body", "condition")
                    yield from visit_computation(callee, (*loops, callee) if is_loop else loops)

    (entry_name,) = (name for is_entry, name, _ in computations if is_entry)
    return list(visit_computation(entry_name, ()))


def find_iteration_transfers(compiled):
    """Return the transfers of one working-set iteration for each capacity, in increasing order of capacity."""
    transfers_by_loop = {}
    for transfer in find_transfers(compiled):
        if transfer.loops and "run_at_capacity" in transfer.source:
            transfers_by_loop.setdefault(transfer.loops[0], []).append(transfer)
    return sorted(transfers_by_loop.values(), key=count_bytes)


def count_bytes(transfers):
    return sum(transfer.byte_count for transfer in transfers)
