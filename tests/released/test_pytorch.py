"""Models and programs that earlier releases saved still open, and still run their kernels."""

from pathlib import Path

import pytest
from api.support import generated_kernels, levels_of

import subcuber

torch = pytest.importorskip("torch")
pytest.importorskip("subcuber.torch")

SAVED = Path(__file__).with_name("pytorch")
WITH_ACCURACIES = Path(__file__).with_name("files") / "with_accuracies"
INPUT = (torch.arange(40.0) % 7 - 3).reshape(5, 8)


def launchers_of(model):
    """Runs the model, whose parameters are small integers, and checks its result."""
    first, bias, second = (model.state_dict()[name] for name in ("0.weight", "0.bias", "2.weight"))
    with generated_kernels() as launchers:
        result = model(INPUT)
    assert result.any() and torch.equal(result, (INPUT @ first.T + bias).relu() @ second.T)
    assert levels_of(launchers) == [1, 1]
    return launchers


def test_a_pickled_model():
    model = torch.load(SAVED / "model.pt", weights_only=False)
    launchers_of(model)
    assert type(model[0]) is subcuber.torch.Linear and "level=1" in repr(model)
    assert not model(INPUT.expand(2, 5, 8))._is_view()


def test_a_pickled_model_with_a_scheme():
    for launcher in launchers_of(torch.load(SAVED / "model_with_scheme.pt", weights_only=False)):
        assert launcher.plan.kernel.schemes == (subcuber.load_scheme("strassen"),)


def test_an_exported_program():
    launchers_of(torch.export.load(SAVED / "program.pt2").module())


def test_an_exported_program_with_a_scheme():
    for launcher in launchers_of(torch.export.load(SAVED / "program_with_scheme.pt2").module()):
        assert launcher.plan.kernel.schemes == (subcuber.load_scheme("strassen"),)


@pytest.mark.parametrize(
    "load", [lambda folder: torch.load(folder / "model.pt", weights_only=False), lambda folder: program("program.pt2")]
)
def test_a_saved_accuracy(load):
    for launcher in launchers_of(load(WITH_ACCURACIES)):
        kernel = launcher.plan.kernel
        assert kernel.accuracy != "element" and kernel.schemes == (subcuber.load_scheme("strassen"),)


def program(name):
    return torch.export.load(WITH_ACCURACIES / name).module()


def test_an_exported_program_with_a_modulus():
    a, b = INPUT.long(), INPUT[:4].T.long().contiguous() + 1
    with generated_kernels() as launchers:
        result = program("program_with_modulus.pt2")(a, b)
    assert result.any() and torch.equal(result, a @ b % 2) and launchers[0].plan.kernel.schemes[0].modulus == 2


def test_an_exported_program_with_out_and_tf32():
    b, c = INPUT[:4].T.contiguous(), INPUT[:, :4].contiguous()
    with generated_kernels() as launchers:
        result = program("program_with_out.pt2")(INPUT, b, c)
    assert torch.equal(result, 2 * INPUT @ b + 3 * c) and "_tf32_" in launchers[0].name


@pytest.mark.parametrize("path", [SAVED / "schema.txt", WITH_ACCURACIES / "schemas.txt"], ids=lambda path: path.name)
def test_the_ops_have_only_gained_trailing_arguments_with_defaults(path):
    for schema in path.read_text().splitlines():
        released, result = schema.split(") -> ")
        today = getattr(torch.ops.subcuber, released.partition("(")[0].removeprefix("subcuber::")).default._schema
        assert str(today).startswith((f"{released}, ", f"{released})")) and str(today).endswith(f") -> {result}")
        assert all(argument.has_default_value() for argument in today.arguments[released.count(",") + 1 :])
