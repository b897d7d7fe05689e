#!/usr/bin/env python3
"""Lifts exported functions of Debian's libraries with no options, and counts those that come out well.

A function counts if its result is complete, passes the self-check, and compiles, within the time and memory below.
The sample is the same on every run with the same libraries. The exit status is 1 if any result fails its check.
"""
import argparse
import collections
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

LIBRARIES = ["libc.so.6", "libm.so.6", "libz.so.1", "liblzma.so.5", "libsqlite3.so.0", "libcrypto.so.3", "libstdc++.so.6"]
SECONDS = 5
MEGABYTES = 500


class Outcome(NamedTuple):
    verdict: str
    detail: str
    seconds: float
    megabytes: float


def exported(library: Path) -> list[tuple[str, str]]:
    """One name for each exported function, with its address. Indirect functions only choose among others."""
    listing = subprocess.run(["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True).stdout
    rows = [line.split() for line in listing.splitlines()]
    return sorted({address: (name, address) for address, kind, name in rows if kind in "TW"}.values())


def lift(tool: str, library: Path, address: str, patience: float, scratch: Path) -> Outcome:
    source, messages = scratch / "lifted.c", scratch / "messages"
    command = ["timeout", str(patience), tool, "lift", str(library), "--at", f"0x{address}", "--emit", "c"]
    start = time.monotonic()
    with source.open("w") as stdout, messages.open("w") as stderr:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=stdout, stderr=stderr).pid, 0)
    seconds, megabytes = min(time.monotonic() - start, usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024
    lines = messages.read_text(errors="replace").splitlines()

    def outcome(verdict: str, prefix: str = "") -> Outcome:
        return Outcome(verdict, next((line for line in lines if line.startswith(prefix)), ""), seconds, megabytes)

    code = os.waitstatus_to_exitcode(status)
    if any(line.startswith("mismatch:") for line in lines):
        return outcome("failed", "mismatch:")
    if code == 124 or seconds > SECONDS or megabytes > MEGABYTES:
        return outcome("costly")
    if code != 0:
        return outcome("partial", "unresolved") if code == 3 else outcome("error")
    compiled = subprocess.run(["cc", "-w", "-c", source, "-o", os.devnull], capture_output=True, text=True)
    if compiled.returncode != 0:
        lines = [line for line in compiled.stderr.splitlines() if "error" in line.lower()]
        return outcome("uncompilable")
    return outcome("good" if any(line.startswith("check: passed") for line in lines) else "unchecked", "check")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", default="target/release/unvirt")
    parser.add_argument("--count", type=int, default=300, help="functions in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--patience", type=float, default=30, help="seconds after which a lift is stopped")
    parser.add_argument("--directory", type=Path, default=Path("/usr/lib/x86_64-linux-gnu"))
    options = parser.parse_args()
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as scratch:
        for index, name in enumerate(LIBRARIES):
            library = options.directory / name
            functions = exported(library)
            random.Random(options.seed).shuffle(functions)
            for function, address in functions[: len(range(index, options.count, len(LIBRARIES)))]:
                outcomes.append(lift(options.tool, library, address, options.patience, Path(scratch)))
                if outcomes[-1].verdict != "good":
                    print(f"{outcomes[-1].verdict}: {name} {function} at 0x{address}: {outcomes[-1].detail}", flush=True)
    counts = collections.Counter(outcome.verdict for outcome in outcomes)
    print(f"{len(outcomes)} functions:", ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    print(f"worst: {max(it.seconds for it in outcomes):.1f} s, {max(it.megabytes for it in outcomes):.0f} MB")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
