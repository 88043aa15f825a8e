"""The layer for transformers' `Conv1D`, which is a linear layer that stores its weight transposed.

Only a model that has one imports this, and with it that package. Pickled models name this module and the class.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import pytorch_utils

from subcuber.torch.functional import conv1d

torch.fx.wrap("conv1d")


class Conv1D(pytorch_utils.Conv1D):
    """`convert` makes these."""

    _options: tuple[Any, ...]

    def forward(self, x: Tensor) -> Tensor:
        return conv1d(x, self.weight, self.bias, self._options)
