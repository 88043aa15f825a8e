"""Compiles the kernels of each tier, and reads what the compiler made of them. Needs no GPU."""

import pytest
from kernels.sass import bank_conflicts, disassemble, floating_atomics, main_loop, opcodes, target_of

from subcuber.codegen.functions import functions_of, uses_pdl
from subcuber.encodings.halves import HALVES
from subcuber.encodings.native.direct import DOT_PRODUCTS
from subcuber.encodings.residues import RESIDUES
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.compiling.compiler import compile_plan, compile_source
from subcuber.spec.engine import PRODUCTS
from subcuber.spec.problem import Layout, Layouts
from subcuber.spec.schedule import Family

# By the size of an operand: the instruction that multiplies, and the fewest of them that make a main loop.
MULTIPLIES = {
    "volta": {2: ("HMMA", 8), 4: ("FFMA", 128), 8: ("DFMA", 64)},
    "ampere": {1: ("IMMA", 16), 2: ("HMMA", 8), 4: ("FFMA", 128), 8: ("DMMA", 8)},
    "hopper": {1: ("IGMMA", 4), 2: ("HGMMA", 4), 4: ("FFMA", 128), 8: ("DMMA", 8)},
}
NEARBY = 40  # instructions


@pytest.mark.machine_code
@pytest.mark.slow
def test_main_loop_has_its_instructions_and_no_spills(tier_plan, tmp_path):
    for plan in tier_plan.parts:
        binary = compile_plan(plan, target_of(tier_plan.kernel))
        assert "Function properties for _Z" not in binary.log, "a call would move the accumulators to local memory"
        functions = disassemble(binary.cubin, tmp_path)
        assert functions.keys() == {function.name for function in functions_of(plan)}
        assert (PRODUCTS in functions) == (plan.kernel.schedule.family is not Family.CUBLAS_LEAF)
        for name, code in functions.items():
            assert code and not floating_atomics(code), name
            if uses_pdl(plan):  # a read-only load could move above the wait for the launch ahead
                assert not [line for line in code if line.startswith("LDG") and ".CONSTANT" in line], name
        if PRODUCTS in functions:
            check_products(functions[PRODUCTS], plan.kernel)


@pytest.mark.machine_code
@pytest.mark.parametrize("name", ["ampere_f16_plain_128x128", "hopper_f16_plain_cooperative_128x256"])
def test_engines_that_store_c_themselves_take_an_unaligned_one(name, tmp_path):
    plan = derive_plan(find_kernel(name), Layouts(c=Layout.ANY))
    code = disassemble(compile_plan(plan, target_of(plan.kernel)).cubin, tmp_path)[PRODUCTS]
    assert any(line.startswith("STG") and ".U16" in line for line in code)


def check_products(code, kernel):
    schedule, operand = kernel.schedule, kernel.precision.operand
    if kernel.engine.name == "small_tiles":
        opcode = "IMAD" if operand.is_integer else "DFMA" if operand.real.size == 8 else "FFMA"
        assert opcodes(main_loop(code, opcode, 16, ["LDG" if schedule.tile == DOT_PRODUCTS else "LDS"]))["LDL"] == 0
        return
    if kernel.encoding is HALVES:
        opcode = "HGMMA" if kernel.engine.uses_tma else "HMMA"
        counts = opcodes(main_loop(code, opcode, 12))
        assert counts["LDL"] == counts["STL"] == 0 and bool(counts["FENCE"]) == kernel.engine.uses_tma
        return
    opcode, fewest = MULTIPLIES[schedule.gpu][operand.real.size]
    if operand.is_complex:  # only Hopper has tensor cores for these, in both types
        opcode, fewest = MULTIPLIES["hopper"][8] if schedule.gpu == "hopper" else MULTIPLIES["volta"][operand.real.size]
    loop = main_loop(code, opcode, fewest)
    counts = opcodes(loop)
    assert counts["LDL"] == counts["STL"] == 0
    assert not any("TF32" in line or line.startswith(("ATOM", "RED.", "REDG")) for line in code)
    if kernel.engine.uses_tma:
        assert opcodes(code)["UBLKCP" if kernel.encoding is RESIDUES else "UTMALDG"]
        assert opcodes(code)["USETMAXREG"] == 2
        if opcode.endswith("GMMA"):
            assert counts["WARPGROUP"] == 2, "one arrive and one wait for each stage"
        elif opcode == "DMMA":
            after = opcodes(code[code.index(loop[-1]) :][:NEARBY])
            assert after["FENCE"], "the last stage is released at once, and so behind a proxy fence"
        else:
            assert counts["FENCE"], "a stage that ordinary loads read is released behind a proxy fence"
            assert bank_conflicts(loop) < counts["FFMA"] / 6


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_every_form_of_a_floating_point_atomic_is_recognised(target, tmp_path):
    bodies = {
        "unused": "atomicAdd((float*)p, 1.f);",
        "used": "p[1] = atomicAdd(p, 1.0);",
        "in_shared": "__shared__ float x; atomicAdd(&x, float(*p)); __syncthreads(); *p = x;",
        "whole": "p[1] = atomicAdd((unsigned long long*)p, 1); atomicMax((int*)p, 2);",
    }
    source = "".join(f'extern "C" __global__ void {name}(double* p) {{ {body} }}\n' for name, body in bodies.items())
    functions = disassemble(compile_source(source, target).cubin, tmp_path)
    assert {name for name, code in functions.items() if floating_atomics(code)} == bodies.keys() - {"whole"}
