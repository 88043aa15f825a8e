// What is needed of one loaded copy of cuBLAS or cuBLASLt. A process may hold several, and each takes only its own handles.
#pragma once

#include <cublasLt.h>

#include "loaded_object.hpp"

namespace subcuber::blas {
namespace {

struct Cublas {
  decltype(&cublasGetProperty) get_property;
  decltype(&cublasGetStream_v2) get_stream;
  decltype(&cublasGetPointerMode_v2) get_pointer_mode;
  decltype(&cublasGetMathMode) get_math_mode;
  decltype(&cublasGetSmCountTarget) get_multiprocessor_target;
  decltype(&cublasLtMatmulDescGetAttribute) get_operation_attribute;
  decltype(&cublasLtMatrixLayoutGetAttribute) get_layout_attribute;
  void* gemms[4];  // in the order of kElementTypes

  // Returns false for a library that only has cuBLAS's name.
  bool find_in(const LoadedObject& library) {
    library.look_up("cublasGetStream_v2", get_stream);
    library.look_up("cublasGetPointerMode_v2", get_pointer_mode);
    library.look_up("cublasGetMathMode", get_math_mode);
    library.look_up("cublasGetSmCountTarget", get_multiprocessor_target);
    library.look_up("cublasLtMatmulDescGetAttribute", get_operation_attribute);
    library.look_up("cublasLtMatrixLayoutGetAttribute", get_layout_attribute);
    library.look_up("cublasSgemm_v2_64", gemms[0]), library.look_up("cublasDgemm_v2_64", gemms[1]);
    library.look_up("cublasCgemm_v2_64", gemms[2]), library.look_up("cublasZgemm_v2_64", gemms[3]);
    if (library.look_up("cublasGetProperty", get_property)) return get_stream;
    return library.look_up("cublasLtGetProperty", get_property) && get_operation_attribute;
  }

  bool is_supported() const {
    int major = 0;
    get_property(MAJOR_VERSION, &major);
    return major == 12 || major == 13;
  }
};

}  // namespace
}  // namespace subcuber::blas
