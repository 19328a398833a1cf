"""Adam, without the two seconds that the first ``torch.optim`` optimiser spends importing the compiler."""

import torch
from torch import Tensor


class Adam:
    """``torch.optim.Adam`` at its default betas and epsilon, with a weight decay for each parameter.

    The parameters become views of one vector, so that a step is a few operations however many there are.
    """

    def __init__(self, parameters: list[Tensor], decays: list[float], learning_rate: float) -> None:
        self.parameters, self.learning_rate, self.steps = parameters, learning_rate, 0
        sizes = [parameter.numel() for parameter in parameters]
        self.weights = torch.cat([parameter.detach().flatten() for parameter in parameters])
        for parameter, part in zip(parameters, self.weights.split(sizes), strict=True):
            parameter.data = part.view_as(parameter)
        self.gradient, self.mean, self.square = (torch.zeros_like(self.weights) for _ in range(3))
        self.parts = [part.view_as(like) for part, like in zip(self.gradient.split(sizes), parameters, strict=True)]
        self.decays = decays

    def step(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        self.steps += 1
        with torch.no_grad():
            for part, gradient, parameter, decay in zip(
                self.parts, gradients, self.parameters, self.decays, strict=True
            ):
                torch.add(gradient, parameter, alpha=decay, out=part)
            self.mean.lerp_(self.gradient, 0.1)
            self.square.lerp_(self.gradient.square_(), 0.001)
            correction = (1 - 0.999**self.steps) ** 0.5
            spread = torch.sqrt(self.square, out=self.gradient).add_(1e-8 * correction)
            self.weights.addcdiv_(self.mean, spread, value=-self.learning_rate * correction / (1 - 0.9**self.steps))

    def penalty(self) -> float:
        """The term of the loss that the weight decay stands for."""
        pairs = zip(self.parameters, self.decays, strict=True)
        return sum(decay / 2 * float(parameter.detach().square().sum()) for parameter, decay in pairs if decay)
