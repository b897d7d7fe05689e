#!/usr/bin/env python3
"""Times `lift --program` and `solve` on public crackmes, with angr beside the second under the same time limit.

The programs are read from clones of their repositories, and only ever run in an emulator.
"""
import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
ANGR = ["angr==9.2.213", "pycparser==3.0", "bitstring<4.3"]
Case = dict[str, Any]


class Ran(NamedTuple):
    succeeded: bool
    seconds: float
    megabytes: float
    output: bytes

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB" + ("" if self.succeeded else ", failed")


def measure(command: list[Any], folder: Path, patience: int) -> Ran:
    with tempfile.TemporaryFile() as output:
        limited = ["timeout", "--kill-after=1", str(patience), *command]
        process = subprocess.Popen(limited, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        return Ran(status == 0, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def contents(entry: Case, case: Case, clones: Path) -> bytes:
    if "text" in entry:
        return entry["text"].encode()
    name = case["repo"].split("/")[1]
    for clone in [*clones.glob(f"*{name}"), *clones.glob(f"*{name}/*")]:
        shown = subprocess.run(["git", "-C", clone, "show", f"{case['commit']}:{entry['path']}"], capture_output=True)
        if shown.returncode == 0 and "member" in entry:
            return zipfile.ZipFile(io.BytesIO(shown.stdout)).read(entry["member"], entry.get("password", "").encode())
        if shown.returncode == 0:
            return shown.stdout
    sys.exit(f"error: {clones} has no clone of {case['repo']} with commit {case['commit']}")


def install_angr() -> Path:
    environment = Path(os.environ.get("UNVIRT_CACHE", "target/tmp")).resolve() / "angr"
    python = environment / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *ANGR], check=True)
    return python


def unvirt(tool: Path, verb: str, case: Case, unknown: bytes = b"?") -> list[Any]:
    arguments = [b"--argv=" + (unknown if word == "?" else word.encode()) for word in case.get("argv", [])]
    return [tool, verb, "sample", *arguments, *(f"--file={name}" for name in case.get("files", {}))]


def accepts(tool: Path, case: Case, folder: Path, answer: bytes) -> bool:
    stdin = b"" if "?" in case.get("argv", []) else answer
    ran = subprocess.run(unvirt(tool, "run", case, answer), cwd=folder, input=stdin, capture_output=True)
    return case["goal"].encode() in ran.stdout + ran.stderr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="a folder of clones of the repositories in programs.json")
    parser.add_argument("--tool", type=Path, default=Path("target/release/unvirt"))
    parser.add_argument("--patience", type=int, default=60, help="seconds after which a command is stopped")
    options = parser.parse_args()
    tool, python = options.tool.resolve(), install_angr()
    lifts: list[Ran] = []
    solves: list[tuple[Ran, Ran]] = []
    for case in json.loads((HERE / "programs.json").read_text()):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for name, entry in {"sample": case, **case.get("files", {})}.items():
                (folder / name).write_bytes(contents(entry, case, options.clones))
            lifts.append(measure([*unvirt(tool, "lift", case), "--program", "--emit=c"], folder, options.patience))
            row = f"{case['name']}: lift {lifts[-1]}"
            if "goal" in case:
                ours = measure([*unvirt(tool, "solve", case), f"--prints={case['goal']}"], folder, options.patience)
                command = [python, HERE / "run_angr.py", case["goal"], "sample", *case.get("argv", [])]
                theirs = measure(command, folder, options.patience)
                theirs = theirs._replace(succeeded=theirs.succeeded and accepts(tool, case, folder, theirs.output))
                solves.append((ours, theirs))
                row += f"; solve {ours}; angr {theirs}"
            print(row, flush=True)

    seconds, megabytes = [it.seconds for it in lifts], [it.megabytes for it in lifts]
    print(f"lift --program: {sum(it.succeeded for it in lifts)} of {len(lifts)} complete")
    print(f"  over all: median {statistics.median(seconds):.2f} s and {statistics.median(megabytes):.0f} MB", end="")
    print(f", worst {max(seconds):.1f} s and {max(megabytes):.0f} MB")
    counts = [sum(pair[side].succeeded for pair in solves) for side in (0, 1)]
    print(f"solve: {counts[0]} of {len(solves)}, and angr {counts[1]}")
    if leads := [theirs.seconds / ours.seconds for ours, theirs in solves if ours.succeeded and theirs.succeeded]:
        print(f"  where both succeed: a median of {statistics.median(leads):.0f} times as fast, and {min(leads):.1f} at worst")


if __name__ == "__main__":
    main()
