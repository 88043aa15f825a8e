/* Stands in for the driver or for cuBLAS. Each function that NAMES lists goes to program.py. In any other program it
   prints its name and this copy's VERSION, and succeeds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

typedef long W;
static int (*python)(const char* name, const W* words);
void set_python(int (*function)(const char*, const W*)) { python = function; }

/* No function takes more words, and none takes a float. */
#define F(name)                                                                                                    \
  int name(W a, W b, W c, W d, W e, W f, W g, W h, W i, W j, W k, W l, W m, W n, W o, W p, W q, W r, W s, W t, W u, \
           W v, W w) {                                                                                             \
    const W words[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w};                       \
    return python ? python(#name, words) : printf("%s %d\n", #name, VERSION) < 0;                                  \
  }
NAMES

int PROPERTY(int which, int* value) { return *value = VERSION, which; }
int cuInit(int flags) { return flags; }

#ifdef HAS_REAL_DESCRIPTORS
#define REAL(name) \
  int name(W a, W b, W c, W d, W e) { return ((__typeof__(&name))dlsym(RTLD_NEXT, #name))(a, b, c, d, e); }
REAL(cublasLtMatmulDescGetAttribute)
REAL(cublasLtMatrixLayoutGetAttribute)
#endif
