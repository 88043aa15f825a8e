// Launches `Kernel` through CUTLASS's 2.x interface. Its swizzle is part of its type.

static cutlass::Status launch(const Call& call, cudaStream_t stream) {
  using Gemm = cutlass::gemm::device::GemmUniversalBase<Kernel>;
  using Mode = cutlass::gemm::GemmUniversalMode;
  const auto &a = call.a, &b = call.b, &c = call.c;
  const Gemm::Arguments arguments(call.batch > 1 ? Mode::kBatched : Mode::kGemm, {call.m, call.n, call.k}, call.batch,
                                  Kernel::EpilogueOutputOp::Params(1, 0), a.data, b.data, c.data, c.data,
                                  a.batch_stride, b.batch_stride, c.batch_stride, c.batch_stride,
                                  a.pitch, b.pitch, c.pitch, c.pitch);
  const cutlass::Status status = Gemm::can_implement(arguments);
  return status == cutlass::Status::kSuccess ? Gemm()(arguments, nullptr, stream) : status;
}
