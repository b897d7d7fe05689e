"""Times Triton on one path of a function in a 64-bit ELF file.

Usage: FILE ADDRESS (startup | direct) (symbol | buffer | NUMBER)...
Only the function is timed: not Python's start, loading, the program's start-up, or simplifying the result.
"""

import itertools
import json
import struct
import sys
import time
from pathlib import Path

from triton import ARCH, EXCEPTION, MODE, Instruction, MemoryAccess, TritonContext

MOST_STEPS = 100_000
STACK, BUFFERS, RETURN, HEAP = 0x7FFF_0008, 0x7000_0000, 0x7800_0000, 0x1_0000_0000
INPUT = 1234
PT_LOAD = 1
# With no dynamic linker, a call through the PLT pushes two words and jumps to zero.
UNBOUND, RESOLVER_ARGUMENTS = 0, 16
BLOCKS = itertools.count(HEAP, 1 << 20)


def load(context: TritonContext, file: bytes) -> int:
    """Maps the segments, and gives the entry point."""
    entry, table, entry_size, count = struct.unpack_from("<24xQQ14xHH", file)
    for index in range(count):
        kind, offset, address, size = struct.unpack_from("<I4xQQ8xQ", file, table + index * entry_size)
        if kind == PT_LOAD:
            context.setConcreteMemoryAreaValue(address, file[offset : offset + size])
    return int(entry)


def run(context: TritonContext, address: int, end: int, most: int) -> tuple[int, int]:
    """Gives the address reached and the instructions run. Every import returns a new block, as `malloc` does."""
    registers, steps = context.registers, 0
    while steps < most and address != end:
        if address == UNBOUND:
            stack = context.getConcreteRegisterValue(registers.rsp) + RESOLVER_ARGUMENTS
            address = context.getConcreteMemoryValue(MemoryAccess(stack, 8))
            context.setConcreteRegisterValue(registers.rsp, stack + 8)
            context.setConcreteRegisterValue(registers.rax, next(BLOCKS))
        instruction = Instruction(address, context.getConcreteMemoryAreaValue(address, 16))
        if context.processing(instruction) != EXCEPTION.NO_FAULT:
            raise RuntimeError(f"Triton cannot run {instruction}")
        address, steps = context.getConcreteRegisterValue(registers.rip), steps + 1
    return address, steps


def start_up(context: TritonContext, entry: int, function: int) -> None:
    """The first import called is `__libc_start_main`, whose first argument is `main`."""
    context.setConcreteRegisterValue(context.registers.rsp, STACK)
    run(context, entry, UNBOUND, MOST_STEPS)
    program = context.getConcreteRegisterValue(context.registers.rdi)
    prepare_call(context, ["2", str(BUFFERS)])
    if run(context, program, function, 10 * MOST_STEPS)[0] != function:
        raise RuntimeError("start-up does not reach the function")


def prepare_call(context: TritonContext, arguments: list[str]) -> None:
    registers = [context.getRegister(name) for name in ("rdi", "rsi", "rdx", "rcx", "r8", "r9")]
    context.setConcreteRegisterValue(context.registers.rsp, STACK)
    context.setConcreteMemoryValue(MemoryAccess(STACK, 8), RETURN)
    for index, argument in enumerate(arguments):
        buffer = BUFFERS + index * 0x1000
        value = buffer if argument == "buffer" else INPUT if argument == "symbol" else int(argument)
        if index >= len(registers):
            context.setConcreteMemoryValue(MemoryAccess(STACK + 8 * (index - len(registers) + 1), 8), value)
            continue
        context.setConcreteRegisterValue(registers[index], value)
        if argument == "symbol":
            context.symbolizeRegister(registers[index])
        elif argument == "buffer":
            context.setConcreteMemoryValue(MemoryAccess(buffer, 8), INPUT)
            context.symbolizeMemory(MemoryAccess(buffer, 8))


def main() -> None:
    path, start, mode, *arguments = sys.argv[1:]
    context = TritonContext(ARCH.X86_64)
    context.setMode(MODE.ALIGNED_MEMORY, True)
    context.setMode(MODE.ONLY_ON_SYMBOLIZED, True)
    entry, function = load(context, Path(path).read_bytes()), int(start, 16)
    if mode == "startup":
        start_up(context, entry, function)
    prepare_call(context, arguments)
    began = time.process_time()
    address, steps = run(context, function, RETURN, MOST_STEPS)
    print(json.dumps({"steps": steps, "seconds": time.process_time() - began, "finished": address == RETURN}))


main()
