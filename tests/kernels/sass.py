"""Reads a cubin's machine code."""

import re
import subprocess
from collections import Counter

import pytest
from cuda import pathfinder

from subcuber.errors import ToolchainError
from subcuber.runtime.compiling.toolchain import find_toolchain
from subcuber.spec.gpus import gpu_named

INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]+\*/\s+(?:@!?U?P\w\s+)?(\S.*?)\s*;|^(\.L_x_\d+):", re.MULTILINE)


def target_of(kernel):
    """CUDA 13 cannot target Volta; Turing has the same tensor instruction."""
    target = gpu_named(kernel.schedule.gpu).target
    try:
        find_toolchain().check_target(target)
    except ToolchainError:
        return "sm_75"
    return target


def disassemble(cubin, folder):
    """By function: its instructions, and its labels with a colon."""
    if not (nvdisasm := pathfinder.find_nvidia_binary_utility("nvdisasm")):
        pytest.skip("needs nvdisasm: pip install nvidia-cuda-nvdisasm")
    (folder / "kernel.cubin").write_bytes(cubin)
    text = subprocess.run([nvdisasm, "-c", folder / "kernel.cubin"], capture_output=True, text=True, check=True).stdout
    sections = (section.split("\n//-----")[0].split(":", 1) for section in text.split("\n.text.")[1:])
    return {name: [line or f"{label}:" for line, label in INSTRUCTION.findall(body)] for name, body in sections}


def floating_atomics(instructions):
    """A compare-and-swap counts too: it is how a float is added where there is no instruction for that."""
    return [line for line in instructions if re.match(r"(ATOM|RED|UBLKRED)\S*\.(B?F\d\d|CAS)|UTMAREDG", line)]


def opcodes(instructions):
    return Counter(re.split(r"[ .]", instruction)[0] for instruction in instructions)


def main_loop(instructions, opcode, at_least, loads=("LDS", "LDSM")):
    """The shortest loop with that many of the instruction, fed by these loads.

    Addresses take IMADs too, so a loop that stores C does not count.
    """
    labels = {line[:-1]: index for index, line in enumerate(instructions) if line.endswith(":")}
    jumps = ((re.search(r"^BRA.*`\((\S+)\)", line), index) for index, line in enumerate(instructions))
    loops = [instructions[labels[jump[1]] : end + 1] for jump, end in jumps if jump and labels[jump[1]] < end]
    counted = ((loop, opcodes(loop)) for loop in loops if opcode != "IMAD" or not opcodes(loop)["STG"])
    fed = [loop for loop, n in counted if n[opcode] >= at_least and (opcode.endswith("GMMA") or any(map(n.get, loads)))]
    assert fed, f"no loop has {at_least} {opcode}"
    return min(fed, key=len)


def bank_conflicts(loop):
    """FFMAs that read two operands from one of the two register banks; the reuse cache serves the others."""
    conflicts, cached = 0, {}
    for line in loop:
        if line.startswith("FFMA"):
            sources = re.findall(r"R(\d+)(\.reuse)?", line)[1:]
            read = {int(register) for slot, (register, _) in enumerate(sources) if cached.get(slot) != register}
            cached = {slot: register for slot, (register, reuse) in enumerate(sources) if reuse}
            conflicts += len({register % 2 for register in read}) < len(read)
    return conflicts
