"""The options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from click.core import ParameterSource

from subcuber.cli import outputs, values
from subcuber.cli.products import GRAM_LAYOUT, ProductKind
from subcuber.errors import SubcuberError
from subcuber.spec import DType, Problem
from subcuber.spec.dtypes import dtype_named
from subcuber.spec.gpus import gpu_named
from subcuber.spec.problem import TRANSPOSES
from subcuber.spec.schedule import MAX_LEVEL, MAX_STREAMS

Command = Callable[..., Any]


class Read(click.ParamType):
    """A value that one function reads."""

    def __init__(self, name: str, read: Callable[[str], Any]) -> None:
        self.name, self._read = name, read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value)
        except (ValueError, SubcuberError) as error:
            self.fail(str(error), param, ctx)


SIZES = Read("sizes", values.read_sizes)
DTYPE = Read("dtype", dtype_named)
LEVELS = Read("level", values.read_levels)
OUTPUT = Read("file", outputs.read_output)
FOLDER = Read("folder", outputs.read_folder)

gpu = click.option(
    "--gpu_arch",
    "gpu",
    type=Read("gpu", gpu_named),
    help="A generation such as ampere, or a capability such as sm_86. If left out, the GPU present, or else hopper.",
)
regex = click.option("--kernel_regex", "regex", type=Read("regex", values.read_regex), help="Searches kernels' names.")
kernel = click.option("--kernel", "name", help="A kernel's name, as `kernel_runner --list` prints it.")
schedule = click.option(
    "--schedule", type=Read("file", outputs.read_path), help="A TOML file of schedules, in place of the built-in ones."
)
streams = click.option(
    "--streams", type=click.IntRange(1, MAX_STREAMS), default=1, help="For the stream and cublas_leaf families."
)
max_level = click.option(
    "--max_level", type=click.IntRange(0, MAX_LEVEL), help="If left out, 1 for 16-bit types and 3 for the others."
)
max_workspace = click.option(
    "--max_workspace", type=Read("bytes", values.read_bytes), help="Caps the workspace, as in 4GiB, 500MB or 1e9."
)


def _accuracy(default: str) -> Callable[[Command], Command]:
    kind = Read("accuracy", values.read_accuracy)
    return click.option("--accuracy", type=kind, help=f"element, row or norm. If left out, {default}.")


matmul_accuracy = _accuracy("the default of subcuber.matmul")
kernel_accuracy = _accuracy("kernels on halves and residues are guarded, and native schemes are not")


def was_given(parameter: str) -> bool:
    return click.get_current_context().get_parameter_source(parameter) is not ParameterSource.DEFAULT


def scheme_sources() -> list[values.SchemeSource]:
    """The running command's --scheme and --key, as they were typed."""
    given = click.get_current_context().params
    return values.read_scheme_sources(given["names"], given["keys"])


def schemes(command: Command) -> Command:
    """Gives the command `schemes`, loaded and proved. The command must have a --modulus, which may admit them."""

    @click.option(
        "--scheme", "names", multiple=True, help="A built-in's name or a file; once a level, outermost first."
    )
    @click.option("--key", "keys", multiple=True, help="Picks a scheme from a .npz archive, as in 2,3,4.")
    @wraps(command)
    def with_schemes(names: tuple[str, ...], keys: tuple[str, ...], **others: Any) -> Any:
        from subcuber.scheme import load_scheme

        modulus = click.get_current_context().params["modulus"]
        return command(schemes=[load_scheme(*source, modulus) for source in scheme_sources()], **others)

    return with_schemes


def product(command: Command) -> Command:
    """Gives the command `product`, and the `layout` that goes with it."""

    @click.option(
        "--layout",
        type=click.Choice(TRANSPOSES, case_sensitive=False),
        default="nn",
        help="For A, then B: n is row-major, and t column-major.",
    )
    @click.option("--gram", is_flag=True, help="a.T @ a for a row-major a, or a.conj().T @ a for a complex one.")
    @click.option("--modulus", type=Read("q", values.read_modulus), help="An integer product modulo Q.")
    @click.option("--tf32", is_flag=True, help="An f32 product whose operands may be rounded to TF32's digits.")
    @click.option("--encoding", type=Read("encoding", values.read_encoding), help="native, halves or residues.")
    @wraps(command)
    def with_product(
        layout: str, gram: bool, modulus: int | None, tf32: bool, encoding: str | None, **others: Any
    ) -> Any:
        if gram and modulus:
            raise click.UsageError("--modulus needs integers, which --gram contradicts")
        if gram and layout != GRAM_LAYOUT and was_given("layout"):
            raise click.UsageError(f"--gram has the layout {GRAM_LAYOUT}, which --layout={layout} contradicts")
        if tf32 and encoding not in (None, "tf32"):
            raise click.UsageError(f"--tf32 has an encoding of its own, which --encoding={encoding} contradicts")
        return command(
            product=ProductKind(gram, modulus, tf32, encoding), layout=GRAM_LAYOUT if gram else layout, **others
        )

    return with_product


def problems(command: Command) -> Command:
    """Gives the command `problems`, one for each size, and their `product`."""

    @click.option("--m", type=SIZES, default="8192", help="A size, a list, or a range (4096:16384:4096, 1024:8192:x2).")
    @click.option("--n", type=SIZES, help="Columns of B; as --m if left out. Lists advance together.")
    @click.option("--k", type=SIZES, help="Columns of A; as --m if left out.")
    @click.option("--experts", "--groups", type=click.IntRange(1, values.MAX_SIZE), default=1, help="The batch's size.")
    @click.option("--dtype", type=DTYPE, default="f32", help="f16, bf16, f32, f64, c64, c128, i32 or i64.")
    @product
    @wraps(command)
    def with_problems(
        m: list[int],
        n: list[int] | None,
        k: list[int] | None,
        experts: int,
        dtype: DType,
        layout: str,
        product: ProductKind,
        **others: Any,
    ) -> Any:
        try:
            sizes = values.combine_sizes(m, n, k)
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        if was_given("dtype") or not click.get_current_context().params.get("name"):  # or --kernel tells the dtype
            product.check(dtype)
        dense = (Problem.dense(dtype, *size, experts, layout) for size in sizes)
        return command(problems=[product.problem(each, dtype) for each in dense], product=product, **others)

    return with_problems
