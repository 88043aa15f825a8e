"""Profiles written from data sheets. None was measured: the shares of a peak that kernels reach are assumptions."""

from typing import NamedTuple

from subcuber.choice.probes import H100_CALIBRATION
from subcuber.spec.gpus import gpu_with_capability
from subcuber.spec.profile import calibrated, profile_for

CUBLAS_SHARE, OWN_SHARE = 0.8, 0.75


class DataSheet(NamedTuple):
    """Dense rates, in TFLOP/s."""

    name: str
    capability: int
    multiprocessors: int
    terabytes: float  # a second
    f64: float
    f32: float
    tf32: float
    bf16: float
    int8: float
    tensor_share: float = 1  # of the tensor cores' peak, what the instructions of our kernels can reach

    @property
    def unmeasured(self):
        gpu, f64_ratio = gpu_with_capability(self.capability), 64 if self.f32 > 16 * self.f64 else 2
        return profile_for(self.name, gpu, self.multiprocessors, self.terabytes * 1e12, f64_ratio)

    @property
    def calibration(self):
        peaks = {kind: getattr(self, kind) * 1e12 / self.multiprocessors for kind in H100_CALIBRATION["cublas"]}
        own = peaks | {kind: peaks[kind] * self.tensor_share for kind in ("bf16", "int8")}
        own["halves"] = own["bf16"] / 3
        return {
            "cublas": {kind: CUBLAS_SHARE * peak for kind, peak in peaks.items()},
            "cublas_unaligned": {kind: CUBLAS_SHARE * peaks[kind] / 2 for kind in H100_CALIBRATION["cublas_unaligned"]},
            "engine": {kind: OWN_SHARE * own[kind] for kind in H100_CALIBRATION["engine"]},
            "sums": {"int8": 0.7},
        }

    @property
    def profile(self):
        return calibrated(self.unmeasured, self.calibration, "a data sheet")


A100 = DataSheet("NVIDIA A100-SXM4-80GB", 80, 108, 2.04, 19.5, 19.5, 156, 312, 624)
RTX_4090 = DataSheet("NVIDIA GeForce RTX 4090", 89, 128, 1.01, 1.29, 82.6, 82.6, 165, 661)
H20 = DataSheet("NVIDIA H20", 90, 78, 4.0, 1, 44, 74, 148, 296)
H800 = DataSheet("NVIDIA H800", 90, 132, 3.35, 1, 67, 495, 989, 1979)
B200 = DataSheet("NVIDIA B200", 100, 148, 8.0, 37, 75, 1100, 2250, 4500, tensor_share=0.25)
SHEETS = (A100, RTX_4090, H20, H800, B200)
