/* A tracer, which stands in front of cuBLAS as such tools do. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

typedef long W;
#define HOOK(name)                                                                                   \
  int name(W a, W b, W c, W d, W e, W f, W g, W h, W i, W j, W k, W l, W m, W n) {                   \
    puts("hook");                                                                                    \
    return ((__typeof__(&name))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g, h, i, j, k, l, m, n); \
  }
HOOK(cublasSgemm_v2)
HOOK(cublasGetProperty)
