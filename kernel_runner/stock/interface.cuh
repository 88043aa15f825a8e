// What a stock kernel's library exports. gemm.py mirrors these structs.

struct Operand {
  void* data;
  int64_t pitch, batch_stride;
};

struct Call {
  Operand a, b, c;
  int m, n, k, batch, multiprocessors;
};

static cutlass::Status launch(const Call& call, cudaStream_t stream);

// Enqueues C = A B. Returns null, or what went wrong.
extern "C" __attribute__((visibility("default"))) const char* stock_gemm(const Call* call, cudaStream_t stream) {
  const cutlass::Status status = launch(*call, stream);
  return status == cutlass::Status::kSuccess ? nullptr : cutlassGetStatusString(status);
}
