// The WGMMA instructions that the engines use. They are spelled out, because CuTe's table of them takes NVRTC 20 seconds
// to read.
#pragma once

#include <subcuber/core/vector.cuh>

namespace subcuber::hopper {

// Within this CTA's shared memory, in units of 16 bytes.
SUBCUBER_DEVICE unsigned wgmma_address(const char* operand) {
  return (unsigned(__cvta_generic_to_shared(operand)) & 0x3ffff) / 16;
}

// The PTX manual defines the two distances, in bytes, for each layout.
SUBCUBER_DEVICE unsigned long long wgmma_descriptor(unsigned address, unsigned leading, unsigned stride,
                                                    bool is_swizzled) {
  return bit_cast<unsigned long long>(uint2{address + (leading / 16 << 16), stride / 16 | (is_swizzled ? 1u << 30 : 0)});
}

SUBCUBER_DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
SUBCUBER_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

#define SUBCUBER_4(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3])
#define SUBCUBER_16(c, i) SUBCUBER_4(c, i), SUBCUBER_4(c, i + 4), SUBCUBER_4(c, i + 8), SUBCUBER_4(c, i + 12)

// Keeps the compiler from moving any use of the accumulators across this point.
template <class Sum, int N>
SUBCUBER_DEVICE void pin(Sum (&sums)[N]) {
  SUBCUBER_UNROLL for (int i = 0; i < N / 16; ++i) {
    Sum* d = sums + 16 * i;
    if constexpr (kIsSame<Sum, float>) asm volatile("" : SUBCUBER_16("+f", 0)::"memory");
    else asm volatile("" : SUBCUBER_16("+r", 0)::"memory");
  }
}

template <int kInFlight, class Sums>
SUBCUBER_DEVICE void wgmma_wait(Sums& sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kInFlight) : "memory");
  pin(sums);
}

// Issues a product's stages, and releases each once the next is in flight. Returns the last, which still is.
template <class Pipeline, class Sums, class Issue>
SUBCUBER_DEVICE int issue_stages(Pipeline& pipeline, Sums& sums, int count, bool accumulate, Issue issue) {
  pipeline.mark_uniform();
  pin(sums);
  issue(accumulate);  // peeled: with the first stage inside the loop, ptxas serializes the WGMMAs
  pin(sums);
  int in_flight = pipeline.advance();
  SUBCUBER_NO_UNROLL for (int stage = 1; stage < count; ++stage) {
    issue(true);
    wgmma_wait<1>(sums);
    pipeline.release_from_warpgroup(in_flight);
    in_flight = pipeline.advance();
  }
  return in_flight;
}

#define SUBCUBER_SUMS_64(c) SUBCUBER_16(c, 0), SUBCUBER_16(c, 16)
#define SUBCUBER_SUMS_96(c) SUBCUBER_SUMS_64(c), SUBCUBER_16(c, 32)
#define SUBCUBER_SUMS_128(c) SUBCUBER_SUMS_96(c), SUBCUBER_16(c, 48)
#define SUBCUBER_SUMS_192(c) SUBCUBER_SUMS_128(c), SUBCUBER_16(c, 64), SUBCUBER_16(c, 80)
#define SUBCUBER_SUMS_256(c) SUBCUBER_SUMS_192(c), SUBCUBER_16(c, 96), SUBCUBER_16(c, 112)
#define SUBCUBER_TEN(t) ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define SUBCUBER_NAMES_64 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9" SUBCUBER_TEN(1) SUBCUBER_TEN(2) ",%30,%31"
#define SUBCUBER_NAMES_96 SUBCUBER_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define SUBCUBER_NAMES_128 SUBCUBER_NAMES_96 ",%48,%49" SUBCUBER_TEN(5) ",%60,%61,%62,%63"
#define SUBCUBER_NAMES_192 \
  SUBCUBER_NAMES_128 ",%64,%65,%66,%67,%68,%69" SUBCUBER_TEN(7) SUBCUBER_TEN(8) ",%90,%91,%92,%93,%94,%95"
#define SUBCUBER_NAMES_256 \
  SUBCUBER_NAMES_192 ",%96,%97,%98,%99" SUBCUBER_TEN(10) SUBCUBER_TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127"
// The inputs are numbered after the sums, so each width names its own.
#define SUBCUBER_WGMMA(n, types, sum, keeps_name, rest)                                                     \
  asm volatile("{ .reg .pred keeps; setp.ne.b32 keeps, " keeps_name ", 0; wgmma.mma_async.sync.aligned.m64n" \
               #n types " {" SUBCUBER_NAMES_##n "}, " rest "; }"                                            \
               : SUBCUBER_SUMS_##n(sum)                                                                     \
               : "r"(keeps), "l"(a), "l"(b), "n"(int(kTransposesA)), "n"(int(kTransposesB)))
#define SUBCUBER_EVERY_WIDTH(types)                                                                          \
  if constexpr (kN == 64) SUBCUBER_WGMMA(64, types, "+f", "%32", "%33, %34, keeps, 1, 1, %35, %36");         \
  else if constexpr (kN == 128) SUBCUBER_WGMMA(128, types, "+f", "%64", "%65, %66, keeps, 1, 1, %67, %68");  \
  else if constexpr (kN == 192) SUBCUBER_WGMMA(192, types, "+f", "%96", "%97, %98, keeps, 1, 1, %99, %100"); \
  else SUBCUBER_WGMMA(256, types, "+f", "%128", "%129, %130, keeps, 1, 1, %131, %132")

// d = keeps * d + a b, for 64 rows, kN columns and 32 bytes of k. An operand is transposed if k is not contiguous in it.
template <class Element, int kN, bool kTransposesA = false, bool kTransposesB = false, class Sum>
SUBCUBER_DEVICE void wgmma(Sum* d, unsigned long long a, unsigned long long b, int keeps) {
  if constexpr (kIsSame<Element, cutlass::half_t>) {
    SUBCUBER_EVERY_WIDTH("k16.f32.f16.f16");
  } else if constexpr (kIsSame<Element, cutlass::bfloat16_t>) {
    SUBCUBER_EVERY_WIDTH("k16.f32.bf16.bf16");
  } else {
    static_assert(kN == 256 && !kTransposesA && !kTransposesB);
    SUBCUBER_WGMMA(256, "k32.s32.u8.u8", "+r", "%128", "%129, %130, keeps");
  }
}

#define SUBCUBER_WGMMA_RS(n, sum, rest)                                                                     \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {" SUBCUBER_NAMES_##n "}, " rest ", 1, 1, 0;" \
               : SUBCUBER_SUMS_##n(sum)                                                                     \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kKeeps)))
#define SUBCUBER_EVERY_RS_WIDTH(sum)                                                       \
  if constexpr (kN == 64) SUBCUBER_WGMMA_RS(64, sum, "{%32,%33,%34,%35}, %36, %37");       \
  else if constexpr (kN == 96) SUBCUBER_WGMMA_RS(96, sum, "{%48,%49,%50,%51}, %52, %53");  \
  else SUBCUBER_WGMMA_RS(128, sum, "{%64,%65,%66,%67}, %68, %69")

// The same in f16, with `a` in registers. Where d is not kept, its registers are free until then.
template <int kN, bool kKeeps>
SUBCUBER_DEVICE void wgmma_from_registers(float* d, const unsigned (&a)[4], unsigned long long b) {
  if constexpr (kKeeps) {
    SUBCUBER_EVERY_RS_WIDTH("+f");
  } else {
    SUBCUBER_EVERY_RS_WIDTH("=f");
  }
}

}  // namespace subcuber::hopper
