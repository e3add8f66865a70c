#!/usr/bin/env python3
"""Reads the code objects that the stand-in has kept. It fails on a spill, and describes each loop of matrix instructions.

A loop's share is the part of its issue cycles that those take. It counts every other instruction as if none ran beside
them, and no waiting, so it bounds neither way what a GPU achieves.
"""

import argparse
import re
import subprocess
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

LARGE_TILE = 128 * 256
LEAST_SHARE = 0.6


@dataclass(frozen=True)
class Simd:
    """From AMD's guides to the instruction sets."""

    lanes: int
    registers: int
    granule: int
    most_waves: int
    # Of the compute unit, or of RDNA's pair of them.
    local_bytes: int
    vector_cycles: int
    # For each instruction, its K and its cycles.
    matrix: dict[str, tuple[int, int]]


MFMA = {"16x16x16": (16, 32), "16x16x8": (8, 32), "16x16x4": (4, 32)}
SIMDS = {
    "gfx908": Simd(64, 256, 4, 10, 64 << 10, 4, MFMA),
    "gfx90a": Simd(64, 512, 8, 8, 64 << 10, 4, MFMA),
    "gfx942": Simd(64, 512, 8, 8, 64 << 10, 4, MFMA | {"16x16x16": (16, 16)}),
    "gfx1100": Simd(32, 1536, 24, 16, 128 << 10, 1, {"16x16x16": (16, 32)}),
    "gfx1201": Simd(32, 1536, 24, 16, 128 << 10, 1, {"16x16x16": (16, 16)}),
}


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def kernels(code: Path) -> list[dict[str, str]]:
    entries = re.split(r"^  - (?=\.)", output("llvm-readelf-19", "--notes", code), flags=re.MULTILINE)[1:]
    return [dict(re.findall(r"^(?:    )?\.(\w+): +(\S+)$", it, re.MULTILINE)) for it in entries]


def main_loop(code: Path) -> list[tuple[str, float]]:
    """The shortest loop that holds the most matrix instructions, with how often each instruction runs in a pass."""
    lines = re.findall(r"^\t(\w+).*// (\w+):(?:.*<\w+\+(\w+)>)?", output("llvm-objdump-19", "-d", code), re.MULTILINE)
    names, start = [it[0] for it in lines], int(lines[0][1], 16)
    places = {int(address, 16) - start: index for index, (_, address, _) in enumerate(lines)}
    branches = [(index, places[int(target, 16)]) for index, (_, _, target) in enumerate(lines) if target]
    loops = [range(target, index + 1) for index, target in branches]
    loop = max(loops, key=lambda it: (sum(is_matrix(names[index]) for index in it), -len(it)))
    # A GEMM skips the division of K on three steps of four, and the clearing of its end on all but one.
    skipped = [range(index + 1, target) for index, target in branches if index in loop and target in loop]
    is_rare = [any("mul_hi" in names[index] or "barrier" in names[index] for index in it) for it in skipped]
    rare = {
        index for it in compress(skipped, is_rare) if not any(is_matrix(names[index]) for index in it) for index in it
    }
    return [(names[index], 0.25 if index in rare else 1) for index in loop]


def is_matrix(name: str) -> bool:
    return name.startswith(("v_mfma", "v_wmma"))


def describe(kernel: dict[str, str], weighted: list[tuple[str, float]], simd: Simd) -> bool:
    """Says whether its share is enough."""
    loop = [name for name, _ in weighted]
    matrix = [simd.matrix[re.findall(r"16x16x\d+", it)[0]] for it in loop if is_matrix(it)]
    # Hints to the scheduler are not issued.
    others = [
        (it, runs)
        for it, runs in weighted
        if not is_matrix(it) and not it.startswith(("s_delay", "s_wait", "s_clause"))
    ]
    cycles = sum(it[1] for it in matrix)
    share = cycles / (cycles + sum(runs * (1 if it.startswith("s_") else simd.vector_cycles) for it, runs in others))
    registers, waves = int(kernel["vgpr_count"]), int(kernel["max_flat_workgroup_size"]) // simd.lanes
    by_registers = min(simd.registers // (-(-registers // simd.granule) * simd.granule), simd.most_waves)
    groups = min(4 * by_registers // waves, simd.local_bytes // int(kernel["group_segment_fixed_size"]))
    # A step is 32 of K, or 16 in float.
    is_float = any("16x16x4" in it for it in loop) and not any(it.startswith("v_cvt_f32_f16") for it in loop)
    outputs = waves * sum(256 * it[0] for it in matrix) // (16 if is_float else 32)
    is_gemm = kernel["name"].endswith("gemm")
    what = f"{kernel['name']} of {outputs} outputs" if is_gemm else kernel["name"]
    print(f"{what}: {registers} registers, {groups * waves / 4:g} waves on each SIMD, share {share:.0%}")
    return share >= LEAST_SHARE or not is_gemm or outputs < LARGE_TILE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arch")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    found = [(code, kernel) for code in sorted(options.folder.glob("*.co")) for kernel in kernels(code)]
    faults = [
        f"{it['name']} in {code.name} spills {it['vgpr_spill_count']} registers"
        for code, it in found
        if int(it["vgpr_spill_count"])
    ]
    loops = [(code, it) for code, it in found if it["name"] in ("double_buffered_gemm", "attention_mma")]
    faults += [
        f"the share of {code.name} is too low"
        for code, it in loops
        if not describe(it, main_loop(code), SIMDS[options.arch])
    ]
    if not found or (options.arch in SIMDS and not loops):
        faults.append("the kernels are missing")
    print(f"{options.arch}: {len(found)} kernels")
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
