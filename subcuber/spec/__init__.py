"""What is asked for: dtypes, precisions, GPUs, problems, schedules, encodings and engines. Needs no CUDA."""

from subcuber.spec.dtypes import BF16, C64, C128, F16, F32, F64, I32, I64, U8, DType
from subcuber.spec.encoding import Encoding, Planes, Priority
from subcuber.spec.engine import Engine, KernelFunction
from subcuber.spec.gpus import Gpu
from subcuber.spec.precision import Accuracy, Precision
from subcuber.spec.problem import Flag, Layout, Layouts, Problem, Side, Strides
from subcuber.spec.profile import Profile, Rates
from subcuber.spec.request import Request
from subcuber.spec.schedule import Family, Kernel, Schedule, Tile, Variant
