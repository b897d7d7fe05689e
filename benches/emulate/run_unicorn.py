"""Calls flat x86-64 code in Unicorn, with no hooks. Prints its result and the seconds taken."""
import sys
import time
from pathlib import Path

from unicorn import UC_ARCH_X86, UC_MODE_64, Uc, x86_const

base: int = int(sys.argv[2])
machine = Uc(UC_ARCH_X86, UC_MODE_64)
machine.mem_map(base, 0x10000)
machine.mem_write(base, Path(sys.argv[1]).read_bytes())
# The stack has pages of its own, since Unicorn is slow to write a page that holds code.
stack, end = base + 0x8000, base + 0xF000
machine.mem_write(stack, end.to_bytes(8, "little"))
machine.reg_write(x86_const.UC_X86_REG_RSP, stack)
started = time.perf_counter()
machine.emu_start(base, end)
print(machine.reg_read(x86_const.UC_X86_REG_EAX), time.perf_counter() - started)
