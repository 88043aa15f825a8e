"""From a Plan to CUDA C++ text: tables, sum bodies and template instantiations. Needs no CUDA."""
