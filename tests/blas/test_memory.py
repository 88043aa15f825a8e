"""Where the workspace comes from, and when it goes back."""

from blas.calls import STREAM, Result, handle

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
    assert program.call().was_passed_to(GEMM) and "too little memory" in reasons()
    program.set(free_bytes=2 * usual)
    assert workspace_of(program.call()) == usual


def test_a_second_stream_counts_what_the_first_may_still_use(program):
    program.set(is_busy=True)
    usual = workspace_of(program.call())
    program.set(free_bytes=3 * usual)
    assert workspace_of(program.call()) == usual
    assert workspace_of(program.call(handle=handle(stream=STREAM + 16))) <= usual // 2


def test_a_capture_takes_only_a_shape_that_has_run(program, server, reasons):
    program.set(capturing={STREAM: 1})
    assert program.call().was_passed_to(GEMM) and "captured" in reasons() and not server.requests
    program.set(capturing={})
    usual = workspace_of(program.call())
    program.set(capturing={STREAM: 2}, free_bytes=4 * usual)
    assert program.call().was_passed_to(GEMM) and "too little memory" in reasons()


def test_a_graph_keeps_its_workspace_and_an_idle_pool_does_not(program):
    usual = workspace_of(program.call())
    addresses = []
    for capture in (1, 1, 2):
        program.set(capturing={STREAM: capture})
        result = program.call()
        assert result.was_taken and not result.of_kind("allocate") and not result.of_kind("free")
        addresses.append(min(matrix.data for matrix in result.params.matrices[3:]))
    assert addresses[0] == addresses[1] != addresses[2]
    assert program.soon_has_no("pool_bytes")
    assert program.ask("get", "blocks") == dict.fromkeys(addresses, usual)
    program.ask("get", "destroy_graphs")
    assert program.soon_has_no("blocks")


def test_an_allocation_that_would_fail_waits_for_the_workspace(program):
    def allocate(size):
        return Result(*program.ask("call", "cudaMalloc", [bytes(8), size]))[:2]

    everything = program.ask("get", "free_bytes")
    assert allocate(everything + 1) == (2, [])
    program.set(is_busy=True)
    assert program.call().was_taken and allocate(everything // 2) == (0, [])
    assert allocate(everything) == (0, [("wait",), ("clear",)])
