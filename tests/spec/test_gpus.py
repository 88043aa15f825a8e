import pytest

from subcuber.errors import DeviceError, ScheduleError
from subcuber.kernels.catalog import find_kernel, list_kernels
from subcuber.spec.dtypes import BF16, F16
from subcuber.spec.gpus import HOPPER, gpu_named, gpu_with_capability
from subcuber.spec.rules import check_runs_on


@pytest.mark.parametrize(
    ("name", "target", "family", "shared_kib"),
    [
        ("Volta", "sm_70", "volta", 96),
        ("7.5", "sm_75", "volta", 64),
        ("compute_80", "sm_80", "ampere", 163),
        ("sm_86", "sm_86", "ampere", 99),
        ("SM87", "sm_87", "ampere", 163),
        ("ada", "sm_89", "ampere", 99),
        ("sm_90", "sm_90a", "hopper", 227),
        ("blackwell", "sm_100", "ampere", 227),
        ("120", "sm_120", "ampere", 99),
        ("12.1", "sm_121", "ampere", 99),
    ],
)
def test_a_capability_has_its_own_target_and_shared_memory(name, target, family, shared_kib):
    gpu = gpu_named(name)
    assert (gpu.target, gpu.family, gpu.shared_bytes) == (target, family, 1024 * shared_kib)
    assert gpu is gpu_with_capability(gpu.capability) is gpu_named(gpu.name)


def test_hopper_is_one_object():
    assert HOPPER is gpu_named("hopper") is gpu_named("90a") is gpu_with_capability(90)


def test_a_card_newer_than_the_table_runs_the_portable_kernels():
    gpu = gpu_with_capability(130)
    assert gpu.target == "sm_130"
    assert list_kernels(gpu, F16) == list_kernels(gpu_named("ada"), F16)


@pytest.mark.parametrize("name", ["sm_61", "85", "9", "", "sm_", "h100"])
def test_an_unknown_gpu_is_refused(name):
    with pytest.raises(DeviceError, match="unknown GPU"):
        gpu_named(name)


@pytest.mark.parametrize(
    ("kernel", "gpu", "reason"),
    [
        ("hopper_f32_sw_stream_128x256", "ampere", "sm_80: it needs compute capability 9.0$"),
        ("hopper_f32_sw_stream_128x256", "blackwell", "sm_100: it needs compute capability 9.0$"),
        ("ampere_f32_plain_128x128", "75", "8.0 or later"),
        ("ampere_f16_plain_128x256", "86", "147456 bytes of shared memory, and a CTA may have 101376"),
        ("ampere_bf16_plain_128x128", "75", "bf16 needs"),
    ],
)
def test_a_kernel_is_refused_on_a_card_that_cannot_run_it(kernel, gpu, reason):
    with pytest.raises(ScheduleError, match=reason):
        check_runs_on(find_kernel(kernel), gpu_named(gpu))


def test_a_card_lists_only_what_it_runs():
    wide = find_kernel("ampere_f16_plain_128x256")
    assert wide in list_kernels(gpu_named("87"), F16)
    assert wide not in list_kernels(gpu_named("120"), F16)
    assert list_kernels(gpu_named("75"), F16)
    assert list_kernels(gpu_named("75"), BF16) == []
