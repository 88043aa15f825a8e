"""Residue kernels are exact on integers, and give the same bits however they are scheduled."""

from functools import cache

import numpy as np
import pytest
from api.guarded import both_dtypes, errors_in_roundoffs, everywhere, normal, residue_kernel, run, spiked
from api.support import BACKENDS, on_backends

import subcuber
from subcuber.encodings.residues.moduli import moduli_of
from subcuber.spec.dtypes import F32, F64

M, N, K = 264, 280, 392
KINDS = [
    ("hopper", "plain_128x256"),
    ("hopper", "sw_kernel_presum_128x256"),
    ("hopper", "sw_kernel_presum_level_2_128x256"),
    ("hopper", "strassen_kernel_presum_128x256"),
    ("hopper", "strassen_stream_level_2_128x256"),
    ("hopper", "sw_cublas_leaf"),
    ("ampere", "sw_kernel_presum_128x128"),
]


@cache
def interpreted(dtype, m=M, n=N, k=K):
    a, b = normal(dtype, m, k), normal(dtype, k, n)
    outcome = run(BACKENDS["numpy"](), a, b, kernel=residue_kernel(dtype, "plain_128x256"))
    assert outcome.is_fast and errors_in_roundoffs(outcome.result[::9], a[::9], b).max() < 4
    return a, b, outcome.result


def assert_same_bits(outcome, expected):
    assert outcome.is_fast
    np.testing.assert_array_equal(outcome.result, expected, strict=True)


@everywhere
@both_dtypes
@pytest.mark.parametrize(("gpu", "kind"), KINDS)
def test_every_level_schedule_and_engine_gives_the_interpreters_bits(backend, dtype, gpu, kind):
    a, b, expected = interpreted(dtype)
    assert_same_bits(run(backend, a, b, kernel=residue_kernel(dtype, kind, gpu)), expected)


def thirds(a, b):
    plus, minus = (a[0, 0] + 2 * a[1, 0]) @ b[0, 0], (a[0, 0] - a[1, 0]) @ b[0, 0]
    return [[(plus + 2 * minus) / 3], [(plus - minus) / 3]]


def doubles(a, b):
    """Its operands share the sum 2 a[0] + a[1], which is found as twice a[0] + a[1] / 2."""
    shared = 2 * a[0, 0] + a[1, 0]
    first, second, third = (shared + a[2, 0]) @ b[0, 0], shared @ b[0, 0], a[0, 0] @ b[0, 0]
    return [[third], [second - 2 * third], [first - second]]


@everywhere
@pytest.mark.parametrize(
    ("scheme", "level", "excluded"),
    [("laderman", 1, ()), ((thirds, (2, 1, 1)), 2, (255,)), ((doubles, (3, 1, 1)), 2, ())],
    ids=["laderman", "thirds", "doubles"],
)
def test_other_schemes_take_moduli_that_their_denominators_allow(backend, scheme, level, excluded):
    scheme = subcuber.load_scheme(scheme) if isinstance(scheme, str) else subcuber.Scheme.from_formulas(*scheme)
    a, b, expected = interpreted(F32)
    outcome = run(backend, a, b, level=level, scheme=scheme)
    moduli = moduli_of(outcome.launcher.plan.kernel).values
    assert outcome.is_fast and 256 in moduli and not set(excluded) & set(moduli)
    assert errors_in_roundoffs(outcome.result[::9], a[::9], b).max() < 4
    assert excluded or np.array_equal(outcome.result, expected)


@everywhere
@both_dtypes
def test_neither_layout_nor_the_order_of_k_changes_a_bit(backend, dtype):
    a, b, expected = interpreted(dtype)
    order = np.random.default_rng(0).permutation(K)
    assert_same_bits(run(backend, a[:, order].copy(), b[order]), expected)
    assert_same_bits(run(backend, backend.put(a.T).T, backend.put(b.T).T), expected)
    left, right = (backend.put(np.pad(x, ((0, 0), (1, 0))))[:, 1:] for x in (a, b))
    out = backend.put(np.full((N, M), np.nan, dtype.numpy)).T
    assert_same_bits(run(backend, left, right, out), expected)


@on_backends("torch_cuda")
@pytest.mark.parametrize("kind", ["sw_kernel_presum_128x256", "sw_cublas_leaf"])
def test_a_cap_changes_no_bit(backend, kind):
    a, b = normal(F64, 2, 1400, 2048), normal(F64, 2, 2048, 1304)
    whole = run(backend, a, b, kernel=residue_kernel(F64, kind))
    fixed = 32 * 2**20 if "leaf" in kind else 0
    ways = set()
    for share in (0.6, 0.15, 0.04):
        cap = fixed + int(share * (whole.launcher.workspace_bytes - fixed))
        capped = run(backend, a, b, kernel=residue_kernel(F64, kind), max_workspace=cap)
        assert capped.launcher.workspace_bytes <= cap
        assert_same_bits(capped, whole.result)
        ways |= {"groups"} if capped.launcher.plan.kernel.variant.plane_groups > 1 else set()
        ways |= {"panels"} if capped.launcher.panel.m < 1400 else set()
    assert ways == {"groups", "panels"}
    with pytest.raises(subcuber.SubcuberError, match=r"needs \d+ bytes of workspace even for the smallest"):
        run(backend, a, b, max_workspace=1000)


@everywhere
@pytest.mark.parametrize("kind", ["sw_kernel_presum_128x256", "sw_cublas_leaf"])
def test_a_pack_holds_all_that_the_guard_needs(backend, kind):
    a, b, expected = interpreted(F32)
    source = backend.put(b)
    packed = subcuber.pack(source, kernel=residue_kernel(F32, kind))
    source[...] = np.nan
    assert packed.nbytes >= b.nbytes + (7 * 7 * b.size // 4 if backend.on_gpu else 0)
    assert_same_bits(run(backend, a, packed), expected)
    spoilt = a.copy()
    spoilt[5, 0] = np.inf
    outcome = run(backend, spoilt, packed)
    assert outcome.rows == [5] and np.array_equal(outcome.result[5], np.inf * np.sign(b[0]))


@everywhere
@both_dtypes
def test_sizes_around_each_tile_and_block_are_exact_on_integers(backend, dtype):
    random = np.random.default_rng(0)
    sides = [edge + step for edge in ((128, 256, 512) if backend.on_gpu else (128,)) for step in (-1, 0, 1)]
    sizes = [size for side in sides for size in ((side, 37, 21), (21, side, 37), (37, 21, side))]
    for m, n, k in [(1, 1, 1), *sizes, *[(1025, 2051, 515), (17, 70001, 33)] * backend.on_gpu]:
        a, b = (random.integers(-60, 100, shape).astype(dtype.numpy) for shape in ((m, k + 1), (k, n + 1)))
        buffer = backend.put(np.full((m + 2, n + 2), -77, dtype.numpy))
        # A short k has so tight a bound that the guard would fall back.
        outcome = run(backend, backend.put(a)[:, 1:], backend.put(b)[:, 1:], buffer[1:-1, 1:-1], accuracy="row")
        expected = np.pad(a[:, 1:].astype(float) @ b[:, 1:], 1, constant_values=-77)
        assert outcome.is_fast and np.array_equal(backend.get(buffer), expected)


@on_backends("torch_cuda")
@pytest.mark.parametrize(("m", "n", "batch"), [(17, 36, 3), (20, 70000, 1), (8, 8, 1500)])
def test_shapes_that_cublas_finds_hard_in_8_bits(backend, m, n, batch):
    random = np.random.default_rng(0)
    a, b = (random.integers(-60, 100, shape).astype(np.float32) for shape in ((batch, m, 100), (batch, 100, n)))
    outcome = run(backend, a, b, kernel=residue_kernel(F32, "sw_cublas_leaf"))
    assert_same_bits(outcome, a @ b)


@on_backends("torch_cuda")
@pytest.mark.parametrize(("gpu", "kind"), [KINDS[1], *KINDS[-2:]])
def test_a_k_past_what_32_bits_can_sum(backend, gpu, kind):
    """The residues of these two values are near the top of their range in most planes."""
    k = 600_000
    a, b = np.full((8, k), -1 / 3), np.full((k, 8), 2 / 7)
    a[::2], b[:, ::2] = normal(F64, 4, k), normal(F64, k, 4)
    expected = run(BACKENDS["numpy"](), a, b, kernel=residue_kernel(F64, "plain_128x256")).result
    assert_same_bits(run(backend, a, b, kernel=residue_kernel(F64, kind, gpu)), expected)


@everywhere
def test_batches_alpha_and_beta(backend):
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-60, 100, s).astype(np.float64) for s in ((3, 72, 136), (3, 136, 40), (3, 72, 40)))
    for left, right in ((a, b), (a, b[0]), (a[0], b)):
        assert_same_bits(run(backend, left, right, c.copy(), alpha=-0.5, beta=3), -0.5 * (left @ right) + 3 * c)


@on_backends("torch_cuda")
def test_a_graph_decides_anew_at_each_replay(backend):
    torch, (a, b, expected) = backend.torch, interpreted(F32)
    left, right = backend.put(a), backend.put(b)
    subcuber.matmul(left, right, kernel=residue_kernel(F32))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = subcuber.matmul(left, right, kernel=residue_kernel(F32))
    for spoilt_rows in (0, 1, M // 2, 0):
        left.copy_(backend.put(a))[:spoilt_rows, 0] = torch.nan
        graph.replay()
        assert result[:spoilt_rows].isnan().all() and result[spoilt_rows:].isfinite().all()
        assert np.array_equal(backend.get(result[spoilt_rows:]), expected[spoilt_rows:]) == (spoilt_rows <= 1)


@on_backends("torch_cuda")
def test_offsets_past_32_bits(backend):
    torch = backend.torch
    if torch.cuda.mem_get_info()[0] < 48 * 2**30:
        pytest.skip("needs 48 GiB of free GPU memory")
    for m, n, k in ((49152, 49152, 256), (2**19 + 1024, 256, 4096)):
        a, b = (torch.empty(shape, device="cuda").random_(1, 9) for shape in ((m, k), (k, n)))
        a[-3, 0] = torch.inf
        result = subcuber.matmul(a, b, kernel=residue_kernel(F32))
        for rows in (slice(64), slice(m // 2 - 64, m // 2 + 64), slice(-64, None)):
            assert torch.equal(result[rows].double(), a[rows].double() @ b.double())
        del a, b, result
        torch.cuda.empty_cache()


@on_backends("torch_cuda")
@both_dtypes
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_row_has_the_same_bits_among_few_and_many(backend, dtype, is_transposed):
    """Few lines are measured in four segments each, more in two, and many whole. All find the same outliers."""
    a, b = spiked(normal(dtype, 64, 2100), 3).astype(dtype.numpy), normal(dtype, 2100, 8)
    packed = subcuber.pack(backend.put(b), kernel=residue_kernel(dtype, "plain_128x256"))
    few = run(backend, a, packed)
    assert few.is_fast and errors_in_roundoffs(few.result, a, b).max() < 8
    for copies in (1, 24, 48, 96):
        tall = np.tile(a, (copies, 1))
        many = run(backend, backend.put(tall.T).T if is_transposed else tall, packed)
        assert many.is_fast and np.array_equal(many.result, np.tile(few.result, (copies, 1)))
