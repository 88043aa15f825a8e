"""NVRTC, the cache, devices, launches and cuBLAS."""
