"""Which kernels a call's options admit, and the accuracy that they then give."""

import pytest

from subcuber.choice.admission import admitted, named_kernel
from subcuber.choice.chooser import candidates
from subcuber.encodings.halves import HALVES
from subcuber.encodings.native import NATIVE
from subcuber.encodings.residues import RESIDUES
from subcuber.encodings.tf32 import TF32
from subcuber.errors import ScheduleError
from subcuber.kernels.planner import draft_plan
from subcuber.scheme import load_scheme
from subcuber.spec.dtypes import F16, F32, F64
from subcuber.spec.gpus import ADA, AMPERE, HOPPER, VOLTA
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Layouts, Problem
from subcuber.spec.profile import H100, profile_for
from subcuber.spec.request import Request

NORM, ROW, ELEMENT = Accuracy
BOTH_HALVES = {(HALVES, ELEMENT), (HALVES, ROW)}


def kinds(kernels):
    """Of those that are more than the classical product."""
    return {(kernel.encoding, kernel.accuracy) for kernel in kernels if not kernel.is_classical}


@pytest.mark.parametrize(
    ("gpu", "dtype", "options", "expected"),
    [
        (HOPPER, F32, {}, {(HALVES, ELEMENT), (RESIDUES, ELEMENT)}),
        (HOPPER, F64, {"scaling": True}, {(RESIDUES, ELEMENT)}),
        (HOPPER, F32, {"scheme": load_scheme("strassen")}, {(HALVES, ELEMENT), (RESIDUES, ELEMENT)}),
        (HOPPER, F32, {"accuracy": ROW}, {*BOTH_HALVES, (RESIDUES, ROW), (NATIVE, ROW)}),
        (HOPPER, F32, {"accuracy": NORM}, {*BOTH_HALVES, (RESIDUES, ROW), (NATIVE, NORM)}),
        (HOPPER, F32, {"accuracy": NORM, "scaling": True}, {*BOTH_HALVES, (RESIDUES, ROW), (NATIVE, ROW)}),
        (HOPPER, F32, {"level": 0}, set()),
        (HOPPER, F32, {"max_level": 0}, set()),
        (HOPPER, F64, {"level": 2}, {(RESIDUES, ELEMENT)}),
        (HOPPER, F32, {"level": 3}, {(NATIVE, ROW)}),
        (HOPPER, F32, {"level": 3, "accuracy": NORM}, {(NATIVE, NORM)}),
        (HOPPER, F16, {"accuracy": NORM}, {(NATIVE, NORM)}),
        (HOPPER, F16, {"accuracy": ROW}, {(NATIVE, ROW)}),
        (HOPPER, F16, {"level": 1}, {(NATIVE, ROW)}),
        (HOPPER, F16, {"scheme": load_scheme("strassen")}, {(NATIVE, ROW)}),
        (HOPPER, F16, {}, set()),
        (HOPPER, F16, {"scaling": True, "max_level": 2}, set()),
        (HOPPER, F32, {"tf32": True, "max_level": 2}, {(TF32, ROW)}),
        (HOPPER, F32, {"tf32": True, "accuracy": ROW}, {(TF32, ROW)}),
        (HOPPER, F16, {"accuracy": ELEMENT}, set()),
        (AMPERE, F64, {}, set()),  # it has fast f64
        (AMPERE, F64, {"level": 1}, {(NATIVE, ROW)}),
        (AMPERE, F64, {"level": 1, "accuracy": ELEMENT}, {(RESIDUES, ELEMENT)}),
        (ADA, F64, {"level": 1}, {(RESIDUES, ELEMENT)}),
        (ADA, F32, {}, {(HALVES, ELEMENT)}),
        (HOPPER, F32, {"level": 1}, {(RESIDUES, ELEMENT)}),
        (HOPPER, F32, {"encoding": "halves", "level": 0}, {(HALVES, ELEMENT)}),
        (HOPPER, F32, {"encoding": "halves", "level": 2}, {(HALVES, ROW)}),
        (HOPPER, F32, {"encoding": "residues", "level": 0}, {(RESIDUES, ELEMENT)}),
        (HOPPER, F32, {"encoding": "native"}, set()),
        (HOPPER, F32, {"encoding": "native", "level": 1}, {(NATIVE, ROW)}),
        (HOPPER, F32, {"encoding": "residues", "tf32": True}, {(RESIDUES, ROW)}),
        (AMPERE, F64, {"encoding": "residues"}, {(RESIDUES, ELEMENT)}),
        (VOLTA, F32, {"level": 1}, {(NATIVE, ROW)}),
    ],
    ids=lambda value: getattr(value, "name", None) or (str(value) if isinstance(value, dict) else ""),
)
def test_the_kinds_of_kernel_that_compete(gpu, dtype, options, expected):
    request = Request(**options)
    levels = range(request.deepest_level(dtype) + 1) if request.level is None else [request.level]
    assert kinds(admitted(gpu, dtype, levels, request, profile_for(H100.name, gpu))) == expected


def test_a_scheme_does_not_lower_the_accuracy_of_a_product_too_small_for_it():
    kernels = admitted(HOPPER, F32, [0], Request(scheme=load_scheme("strassen")), H100)
    assert kinds(kernels) == {(HALVES, ELEMENT), (RESIDUES, ELEMENT)}


@pytest.mark.parametrize("accuracy", Accuracy)
@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
def test_every_admitted_kernel_keeps_the_promise_and_has_a_guard_only_if_it_needs_one(dtype, accuracy):
    kernels = admitted(HOPPER, dtype, range(4), Request(accuracy=accuracy, packed=True), H100)
    assert kernels
    for kernel in kernels:
        assert kernel.accuracy.keeps(accuracy) and kernel.variant.packed_b
        needs_guard = kernel.encoding is not NATIVE or (kernel.level > 0 and accuracy is ROW)
        assert draft_plan(kernel, Layouts()).is_guarded == needs_guard


@pytest.mark.parametrize(("gpu", "dtype", "level"), [(HOPPER, F16, 1), (HOPPER, F32, 3), (VOLTA, F64, 1)])
def test_an_accuracy_that_was_passed_is_never_lowered_for_a_level(gpu, dtype, level):
    with pytest.raises(ScheduleError, match=f'at level {level} .* that gives accuracy="element"'):
        next(
            candidates(
                Problem.row_major(dtype, 8, 8, 8), profile_for(H100.name, gpu), Request(level=level, accuracy=ELEMENT)
            )
        )


def test_a_named_kernel_lowers_only_the_default_accuracy():
    request = Request(kernel="hopper_f32_sw_stream_128x256")
    given = [named_kernel(F32, request._replace(accuracy=each)).accuracy for each in (None, ROW, NORM)]
    assert given == [ROW, ROW, NORM]
    with pytest.raises(ScheduleError, match='cannot give accuracy="element"'):
        named_kernel(F32, request._replace(accuracy=ELEMENT))
