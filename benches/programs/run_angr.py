"""Usage: run_angr.py GOAL FILE [ARGUMENT...], in the program's folder. Writes an input on which it prints GOAL.

This is angr as its manual starts out: the entry state, unknown standard input or one unknown argument, and `explore`.
"""
import logging
import os
import sys
from pathlib import Path

import angr
import claripy

LONGEST_ARGUMENT = 64

logging.disable(logging.CRITICAL)
goal, file, *words = sys.argv[1:]
unknown = claripy.BVS("argument", 8 * LONGEST_ARGUMENT)
project = angr.Project(file, auto_load_libs=False)
state = project.factory.entry_state(
    args=[file, *(unknown if word == "?" else word for word in words)],
    add_options={angr.options.ZERO_FILL_UNCONSTRAINED_MEMORY, angr.options.ZERO_FILL_UNCONSTRAINED_REGISTERS},
)
for path in Path().iterdir():
    state.fs.insert(path.name, angr.SimFile(path.name, content=path.read_bytes()))
search = project.factory.simulation_manager(state)
search.explore(find=lambda it: os.fsencode(goal) in it.posix.dumps(1) + it.posix.dumps(2))
if not search.found:
    sys.exit(3)
found = search.found[0]
answer = found.solver.eval(unknown, cast_to=bytes).split(b"\0")[0] if "?" in words else found.posix.dumps(0)
sys.stdout.buffer.write(answer)
