"""Cheaper dropout on a CPU, where drawing its masks is about a tenth of a small encoder's step."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


def cpu_dropout(values: Tensor, rate: float) -> Tensor:
    """Drop values using 16 random bits for each, which is enough. torch spends 64, on one core."""
    dropped = round(rate * _LEVELS)
    if not 0 < dropped < _LEVELS or values.device.type != "cpu":
        return nn.functional.dropout(values, rate)
    bits = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: values.numel()].view(values.shape) >= dropped - _LEVELS // 2
    return values * kept.to(values.dtype).mul_(_LEVELS / (_LEVELS - dropped))


class CpuDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return cpu_dropout(input, self.p) if self.training else input


def use_cpu_dropout(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.__class__ = CpuDropout


def remove_dropout(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        # Some families keep a rate, and call the function.
        for name, value in vars(module).items():
            if "dropout" in name and type(value) is float:
                vars(module)[name] = 0.0
