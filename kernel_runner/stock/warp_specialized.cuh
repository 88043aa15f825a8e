// Launches `Kernel` through CUTLASS's 3.x interface.
#include <cutlass/gemm/device/gemm_universal_adapter.h>

// By default the tiles in flight form one long line, and large operands then miss L2.
constexpr int kSwizzle = 8;

// Of a stride's first two modes, one is the constant 1 and the other is the pitch.
template <class Stride>
static Stride stride_of(const Operand& operand) {
  Stride stride;
  cute::get<cute::is_static_v<cute::tuple_element_t<0, Stride>> ? 1 : 0>(stride) = operand.pitch;
  cute::get<2>(stride) = operand.batch_stride;
  return stride;
}

static cutlass::Status launch(const Call& call, cudaStream_t stream) {
  using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;
  Gemm::Arguments arguments{};
  arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
  arguments.problem_shape = {call.m, call.n, call.k, call.batch};
  arguments.mainloop.ptr_A = static_cast<const Kernel::ElementA*>(call.a.data);
  arguments.mainloop.dA = stride_of<Kernel::StrideA>(call.a);
  arguments.mainloop.ptr_B = static_cast<const Kernel::ElementB*>(call.b.data);
  arguments.mainloop.dB = stride_of<Kernel::StrideB>(call.b);
  arguments.epilogue.thread.alpha = 1;
  arguments.epilogue.thread.beta = 0;
  arguments.epilogue.dC = stride_of<Kernel::StrideC>(call.c);
  arguments.epilogue.ptr_D = static_cast<Kernel::ElementD*>(call.c.data);
  arguments.epilogue.dD = stride_of<Kernel::StrideD>(call.c);
  arguments.hw_info.sm_count = call.multiprocessors;
  arguments.scheduler.max_swizzle_size = kSwizzle;
  const cutlass::Status status = Gemm::can_implement(arguments);
  return status == cutlass::Status::kSuccess ? Gemm().run(arguments, nullptr, stream) : status;
}
