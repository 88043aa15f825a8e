"""Where the workspace comes from, and when it goes back."""

import time

import pytest
from blas.calls import STREAM, T, handle

GEMM = "cublasSgemm_v2"


def workspace_of(result):
    ((_, size, _),) = result.of_kind("allocate")
    return size


def test_at_most_half_of_the_free_memory_is_taken(start_program, reasons):
    usual = workspace_of(start_program().call())
    (program := start_program()).set(free_bytes=2 * usual - 2)
    result = program.call()
    assert result.was_taken and workspace_of(result) < usual
    (program := start_program()).set(free_bytes=2**20)
    assert program.call().was_passed_to(GEMM) and "too little GPU memory" in reasons()
    program.set(free_bytes=2 * usual)
    assert workspace_of(program.call()) == usual


def test_a_second_stream_counts_what_the_first_may_still_use(program):
    program.set(is_busy=True)
    usual = workspace_of(program.call())
    program.set(free_bytes=3 * usual)
    assert workspace_of(program.call()) == usual
    assert workspace_of(program.call(handle=handle(stream=STREAM + 16))) <= usual // 2


def test_a_capture_takes_a_new_shape_too_if_memory_is_ample(program, reasons):
    program.set(capturing={STREAM: 1})
    assert program.call().was_taken
    (usual,) = program.ask("get", "blocks").values()
    program.set(capturing={STREAM: 2}, free_bytes=4 * usual)
    assert program.call().was_passed_to(GEMM) and "too little GPU memory" in reasons()


def test_under_determinism_free_memory_never_changes_the_kernel(start_program, reasons):
    programs = [start_program() for _ in range(2)]
    for program in programs:
        program.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    usual = programs[0].call("cublasDgemm_v2", m=8192, n=8192)
    programs[1].set(free_bytes=workspace_of(usual))
    assert programs[1].call("cublasDgemm_v2", m=8192, n=8192).of_kind("launch") == usual.of_kind("launch")
    assert usual.was_taken and workspace_of(usual) <= 2**30
    programs[1].set(refuses_pool=True)
    assert programs[1].call().status == 3 and "CUBLAS_WORKSPACE_CONFIG" in reasons()


def test_a_small_gain_gets_little_memory(program, server):
    """`matmul` would take 9 GB here, to save 3 ms."""
    result = program.call("cublasDgemm_v2", op_a=T, m=25600, n=768, k=25600)
    assert not result.was_taken or workspace_of(result) < 5 * 10**9


def test_the_pool_outlasts_a_pause_until_the_program_frees_memory(program):
    usual = workspace_of(program.call())
    time.sleep(1.6)
    assert program.ask("get", "pool_bytes") == usual
    program.ask("call", "cuMemRelease", [0])
    assert program.soon_has_no("pool_bytes")


def test_a_graph_keeps_its_workspace_until_it_is_destroyed(program):
    usual = workspace_of(program.call())
    addresses = []
    for capture in (1, 1, 2):
        program.set(capturing={STREAM: capture})
        result = program.call()
        assert result.was_taken and not result.of_kind("allocate") and not result.of_kind("free")
        addresses.append(min(matrix.data for matrix in result.params.matrices[3:]))
    assert addresses[0] == addresses[1] != addresses[2]
    assert program.ask("get", "blocks") == dict.fromkeys(addresses, usual)
    program.ask("get", "destroy_graphs")
    assert program.soon_has_no("blocks")


@pytest.mark.parametrize("name", ["cuMemAlloc", "cuMemCreate"])
def test_an_allocation_that_would_fail_waits_for_the_workspace(program, name):
    everything = program.ask("get", "free_bytes")
    assert program.ask("allocate", name, everything + 1) == (2, [])
    program.set(is_busy=True)
    assert program.call().was_taken and program.ask("allocate", name, everything // 2) == (0, [])
    assert program.ask("allocate", name, everything) == (0, [("wait",)])
