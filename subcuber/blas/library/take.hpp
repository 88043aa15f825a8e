// Runs a product on our kernel, or finds the reason why cuBLAS must.
#pragma once

#include "known_replies.hpp"
#include "workspaces.hpp"

namespace subcuber::blas {
namespace {

struct Outcome {
  enum Kind { kPassedOn, kTaken, kFailed };  // after kFailed, C is neither what it was nor the result

  Outcome(Reason reason, Kind kind = kPassedOn) : kind(kind), text(reason) {}
  Outcome(SharedReply reply, Kind kind) : kind(kind), text(reply->text.c_str()), reply(std::move(reply)) {}

  Kind kind;
  const char* text;  // the reason, or the kernel's name
  SharedReply reply;
};

Reason find_queue(cudaStream_t stream, Queue& queue) {
  if (!driver().is_complete) return "the NVIDIA driver is too old";
  CUcontext context, owner;
  if (driver().cuCtxGetCurrent(&context) || !context) return "the thread has no CUDA context yet";
  queue.stream = stream ? stream : CU_STREAM_LEGACY;
  CUstreamCaptureStatus capture;
  if (driver().cuCtxGetId(context, &queue.context_id) || driver().cuCtxGetDevice(&queue.device) ||
      driver().get_capture(queue.stream, &capture, &queue.capture_id, &queue.graph, nullptr, nullptr) ||
      capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    return "the driver refuses the stream";
  }
  if (capture == CU_STREAM_CAPTURE_STATUS_NONE) queue.graph = nullptr;
  const bool is_foreign = driver().cuStreamGetCtx(queue.stream, &owner) || owner != context;
  return is_foreign ? "the stream belongs to another context than the thread's" : nullptr;
}

int enqueue(const PlanReply& reply, const Product& product, const Queue& queue, CUdeviceptr workspace) {
  const auto moved = [](const void* address, int64_t offset) -> void* {
    return address ? static_cast<char*>(const_cast<void*>(address)) + offset : nullptr;
  };
  const auto scalar = [](std::complex<double> value) { return Scalar{{value.real()}, value.imag()}; };
  // The launcher keeps side streams for each ordinal, and here they belong to a context.
  const host::Device device{int(queue.context_id), reply.multiprocessors};
  for (const PanelSizes& panel : reply.panels) {
    const auto [a, b, c, bias] = panel.offsets;
    const host::CallArguments call{moved(product.a, a), moved(product.b, b), moved(product.c, c),
                          reinterpret_cast<void*>(workspace), reply.workspace_bytes,
                          scalar(product.alpha), scalar(product.beta), moved(product.bias, bias)};
    for (size_t i = 0; i < reply.parts.size(); ++i) {
      const LoadedPart& part = reply.parts[i];
      SUBCUBER_TRY(host::run_part<DriverApi>(part, part.functions, panel.parts[i], call, device, queue.stream));
    }
  }
  return 0;
}

Outcome run(SharedReply reply, const Product& product, const Queue& queue, CUdeviceptr workspace) noexcept {
  launches_made = 0;
  const int status = enqueue(*reply, product, queue, workspace);
  Workspaces::release(queue, workspace);
  if (!status) return {std::move(reply), Outcome::kTaken};
  const bool needs_c = product.beta != 0.0 && !product.bias;
  if (!needs_c || launches_made <= reply->launches_before_c) return "a launch failed";
  return {"a launch failed after C had been written, so the call did too", Outcome::kFailed};
}

// Returns null where a capture would have to wait for it.
SharedReply reply_for(const Product& product, const Queue& queue, int step, bool wants_only_size = false) {
  const PlanRequest request = request_for(product, queue, step, wants_only_size);
  SharedReply reply = known_replies().find(request);
  return reply || queue.graph ? reply : known_replies().ask(request, queue);
}

// Goes through the chooser's candidates as `subcuber.matmul` does. The last needs no workspace.
SharedReply step_down(const Product& product, const Queue& queue) {
  const size_t room = Workspaces::all().room(queue);
  for (int step = 1;; ++step) {
    const SharedReply size = reply_for(product, queue, step, true);
    if (!size || size->workspace_bytes <= room) return size ? reply_for(product, queue, step) : nullptr;
  }
}

Outcome take(const Product& given) {
  const Product product = with_row_major_c(given);
  Queue queue{};
  SUBCUBER_PASS_ON(find_queue(product.stream, queue));
  SharedReply reply = reply_for(product, queue, 0);
  if (!reply) return "a graph is being captured, and this shape has not run before";
  if (reply->parts.empty()) return {reply, Outcome::kPassedOn};

  const RelaxedCapture relaxed;
  CUdeviceptr workspace = 0;
  const auto gets_workspace = [&] {
    return !reply->workspace_bytes || (workspace = Workspaces::all().allocate(queue, reply->workspace_bytes));
  };
  if (!gets_workspace()) {
    reply = step_down(product, queue);
    if (!reply || reply->parts.empty() || !gets_workspace()) return "too little memory is free for the workspace";
  }
  return run(reply, product, queue, workspace);
}

}  // namespace
}  // namespace subcuber::blas
