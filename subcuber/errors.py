"""Every error that SubCuber raises on purpose."""


class SubcuberError(Exception):
    """Base of every error raised on purpose. Its message is one line that names the cause."""


class SchemeError(SubcuberError):
    """A scheme is not a matrix product, or its file cannot be read."""


class ScheduleError(SubcuberError):
    """A schedule is malformed, or this scheme, dtype or GPU cannot have it."""


class ProofError(SubcuberError):
    """A Plan does not compute A @ B, or its launches race."""


class OperandError(SubcuberError):
    """The arrays or arguments of a call do not make a product."""


class ToolchainError(SubcuberError):
    """A compiler, header or library is missing, or a compile failed."""


class ExportError(SubcuberError):
    """A kernel cannot be exported, or its folder cannot be written."""


class DeviceError(SubcuberError):
    """There is no usable GPU, or the driver refused a call."""


class NoDeviceError(DeviceError):
    """The machine has no NVIDIA driver or no such GPU. One that is busy or broken is a plain DeviceError."""


class DeviceMemoryError(DeviceError):
    """The GPU has too little free memory."""


class TuningError(SubcuberError):
    """The tuning file or a card's profile cannot be read or written."""
