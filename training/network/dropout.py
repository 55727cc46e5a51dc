"""Cheaper dropout on a CPU, where drawing its masks is about a tenth of a small encoder's step."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


def thrifty_dropout(values: Tensor, rate: float) -> Tensor:
    """torch spends 64 random bits on each element, on one core. Sixteen are enough."""
    dropped = round(rate * _LEVELS)
    if not 0 < dropped < _LEVELS or values.device.type != "cpu":
        return nn.functional.dropout(values, rate)
    bits = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: values.numel()].view(values.shape) >= dropped - _LEVELS // 2
    return values * kept.to(values.dtype).mul_(_LEVELS / (_LEVELS - dropped))


class ThriftyDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return thrifty_dropout(input, self.p) if self.training else input


def use_thrifty_dropout(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.__class__ = ThriftyDropout


def remove_dropout(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        # Some families keep a rate, and call the function.
        vars(module).update(
            {name: 0.0 for name, own in vars(module).items() if "dropout" in name and type(own) is float}
        )
