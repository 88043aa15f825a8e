// Runs a product on our kernel, or finds the reason why cuBLAS must.
#pragma once

#include "known_replies.hpp"
#include "stopwatch.hpp"
#include "workspaces.hpp"

namespace subcuber::blas {
namespace {

int enqueue(const PlanReply& reply, const Product& product, const Queue& queue, CUdeviceptr workspace) {
  const auto moved = [](void* address, int64_t offset) { return address ? static_cast<char*>(address) + offset : nullptr; };
  const auto scalar = [](std::complex<double> value) { return Scalar{{value.real()}, value.imag()}; };
  // The launcher keeps side streams for each ordinal, and here they belong to a context.
  const host::Device device{int(queue.context_id), reply.multiprocessors};
  for (const PanelSizes& panel : reply.panels) {
    const auto [a, b, c, bias] = panel.offsets;
    const host::CallArguments call{moved(product.a, a), moved(product.b, b), moved(product.c, c),
                          reinterpret_cast<void*>(workspace), reply.workspace_bytes,
                          scalar(product.alpha), scalar(product.bias ? 1 : product.beta), moved(product.bias, bias)};
    for (size_t i = 0; i < reply.parts.size(); ++i) {
      const LoadedPart& part = reply.parts[i];
      SUBCUBER_TRY(host::run_part<DriverApi>(part, part.functions, panel.parts[i], call, device, queue.stream));
    }
  }
  return 0;
}

Outcome run(const Call& call, const Product& given, const Staging& staging, const PlanReply& reply, const Queue& queue,
            CUdeviceptr workspace) noexcept {
  const Product product = staging.inner(workspace + reply.workspace_bytes - staging.bytes());
  const Stopwatch watch(call.stream);
  launches_made = 0;
  const bool has_failed = staging.gather(product, queue.stream) || enqueue(reply, product, queue, workspace) ||
                          staging.scatter(product, queue.stream);
  if (stats().rows && !has_failed) {
    const subcuber_problem& size = product.size;
    const auto status = reinterpret_cast<const unsigned long long*>(reply.is_guarded ? workspace : 0);
    const unsigned long long work = 1e-3 * size.m * size.n * size.k * size.batch, cublas_time = reply.cublas_nanoseconds;
    watch.stop(stats().row(call, Outcome::taken()), {&given == &call.product, cublas_time, work, status});
    stats().note_memory(Workspaces::all().held(queue));
  }
  Workspaces::all().release(queue, workspace);
  if (!has_failed) return Outcome::taken();
  if (product.beta == 0.0 || launches_made <= reply.launches_before_c) return "a launch failed";
  return Outcome::failed("a launch failed after C had been written", CUBLAS_STATUS_EXECUTION_FAILED);
}

SharedReply reply_for(const Staging& staging, const Queue& queue, int step, bool wants_only_size = false) {
  return known_replies().get(request_for(staging, queue, step, wants_only_size), queue);
}

// Goes through the chooser's candidates as `subcuber.matmul` does. The last needs no workspace.
SharedReply step_down(const Staging& staging, const Queue& queue) {
  const size_t room = Workspaces::all().room(queue);
  int step = 1;
  while (reply_for(staging, queue, step, true)->workspace_bytes > room) ++step;
  return reply_for(staging, queue, step);
}

// Runs nothing, and leaves memory out of account.
Outcome would_take(const Call& call, const Product& product) {
  Queue queue;
  SUBCUBER_PASS_ON(find_queue(call.stream, queue));
  const SharedReply reply = reply_for(Staging(with_row_major_c(product)), queue, 0);
  return reply->parts.empty() ? Outcome(reply->text.c_str(), reply) : Outcome::taken();
}

// `product` is the call's own, or a part of it.
Outcome take(const Call& call, const Product& product) {
  Queue queue;
  SUBCUBER_PASS_ON(find_queue(call.stream, queue));
  Staging staging(with_row_major_c(product));
  SharedReply reply = reply_for(staging, queue, 0);
  if (reply->parts.empty()) return {reply->text.c_str(), reply};
  try {
    staging.load(queue);
  } catch (const Failure&) {
    return "the driver could not load the kernel";
  }

  const RelaxedCapture relaxed;
  CUdeviceptr workspace = 0;
  const auto gets_workspace = [&] {
    return !reply->workspace_bytes || (workspace = Workspaces::all().allocate(queue, reply->workspace_bytes));
  };
  if (!gets_workspace()) {
    if (wants_determinism()) {
      return Outcome::failed("too little GPU memory is free, and CUBLAS_WORKSPACE_CONFIG allows no other bits",
                             CUBLAS_STATUS_ALLOC_FAILED);
    }
    reply = step_down(staging, queue);
    if (reply->parts.empty() || !gets_workspace()) return "too little GPU memory is free";
  }
  return run(call, product, staging, *reply, queue, workspace);
}

}  // namespace
}  // namespace subcuber::blas
