"""Runs a launch's independent products as strided batches in cuBLAS."""

from subcuber.plan.buffers import CUBLAS_SCRATCH, Lifetime
from subcuber.plan.geometry import Geometry
from subcuber.plan.ir import Block, Combine, Launch, Product
from subcuber.runtime.cublas import CublasGemm
from subcuber.runtime.driver.device import Device
from subcuber.runtime.params import Pointers
from subcuber.spec import Problem
from subcuber.spec.dtypes import I8

MAX_BATCH = 2**16 - 1  # some of cuBLAS's kernels count the batch in a grid's third dimension
# For a batch of 8-bit products, cuBLAS takes a smaller tile, and is a tenth slower.
# A result of this size fills the GPU alone.
UNBATCHED_ELEMENTS = 4096**2


class LeafCall:
    """The launch's operands and results are consecutive blocks of their buffers, plane after plane."""

    def __init__(self, launch: Launch, geometry: Geometry, device: Device) -> None:
        product, store = launch.programs[0]
        assert isinstance(product, Product) and isinstance(store, Combine) and isinstance(store.target, Block)
        firsts = (product.a[0].source, product.b[0].source, store.target)
        buffers = [geometry.plan.buffers[block.buffer] for block in firsts]
        views = [geometry.views[block.buffer] for block in firsts]
        sizes = [rows * cols for rows, cols in (geometry.block_shape(block.buffer) for block in firsts)]
        self._is_packed = buffers[1].lifetime is Lifetime.PACK

        # Products and the problem's batch are two indices, and cuBLAS takes one: loop over the shorter, if it can.
        products = (len(launch.programs) * len(launch.planes), sizes)
        entries = (geometry.problem.batch, [view.strides.batch for view in views])
        is_large_int8 = buffers[0].dtype is I8 and sizes[2] >= UNBATCHED_ELEMENTS
        loops_over_longer = entries[0] > MAX_BATCH or (is_large_int8 and entries[0] == 1)
        (loops, loop_strides), (batch, batch_strides) = sorted([products, entries], reverse=loops_over_longer)
        a, b, c = (view.strides._replace(batch=stride) for view, stride in zip(views, batch_strides, strict=True))
        scratch_bytes = geometry.views[CUBLAS_SCRATCH].cols
        self._scratch = geometry.regions[CUBLAS_SCRATCH].offset + launch.stream * scratch_bytes
        leaf = Problem(buffers[0].dtype, *geometry.block, batch, a, b, c)
        self._gemm = CublasGemm(leaf, device, buffers[2].dtype, scratch_bytes)

        def offset(which: int, loop: int) -> int:
            block, buffer, view = firsts[which], buffers[which], views[which]
            plane = 0 if buffer.is_reused else launch.planes.start
            elements = (
                plane * view.rows * view.cols + (block.row + block.col) * sizes[which] + loop * loop_strides[which]
            )
            return geometry.regions[block.buffer].offset + elements * buffer.dtype.size

        self._offsets = [[offset(which, loop) for which in range(3)] for loop in range(loops)]

    def __call__(self, pointers: Pointers, stream: int) -> None:
        own, of_b = pointers.workspace, pointers.pack if self._is_packed else pointers.workspace
        for a, b, c in self._offsets:
            self._gemm(Pointers(own + a, of_b + b, own + c, own + self._scratch), stream)
