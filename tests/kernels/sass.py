"""Reads a cubin's machine code."""

import re
import subprocess
from collections import Counter

import pytest
from cuda import pathfinder

INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]+\*/\s+(?:@!?U?P\w\s+)?(\S.*?)\s*;|^(\.L_x_\d+):", re.MULTILINE)


def disassemble(cubin, function, folder):
    """The function's instructions, and its labels with a colon."""
    if not (nvdisasm := pathfinder.find_nvidia_binary_utility("nvdisasm")):
        pytest.skip("needs nvdisasm: pip install nvidia-cuda-nvdisasm")
    (folder / "kernel.cubin").write_bytes(cubin)
    text = subprocess.run([nvdisasm, "-c", folder / "kernel.cubin"], capture_output=True, text=True, check=True).stdout
    body = text.split(f"\n.text.{function}:")[1].split("\n//-----")[0]
    return [instruction or f"{label}:" for instruction, label in INSTRUCTION.findall(body)]


def opcodes(instructions):
    return Counter(re.split(r"[ .]", instruction)[0] for instruction in instructions)


def main_loop(instructions, opcode, at_least):
    """The shortest loop with that many of the instruction, fed from shared memory."""
    labels = {line[:-1]: index for index, line in enumerate(instructions) if line.endswith(":")}
    jumps = ((re.search(r"^BRA.*`\((\S+)\)", line), index) for index, line in enumerate(instructions))
    loops = [instructions[labels[jump[1]] : end + 1] for jump, end in jumps if jump and labels[jump[1]] < end]
    counted = ((loop, opcodes(loop)) for loop in loops)
    fed = [loop for loop, n in counted if n[opcode] >= at_least and (opcode == "HGMMA" or n["LDS"] + n["LDSM"])]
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
