"""Adam, without the two seconds that the first ``torch.optim`` optimiser spends importing the compiler."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Adam:
    """``torch.optim.Adam(fused=True)`` at its default betas and epsilon, with a weight decay for each parameter."""

    def __init__(self, parameters: list[Tensor], decays: list[float], learning_rate: float) -> None:
        self.parameters, self.learning_rate = parameters, learning_rate
        self.means, self.squares = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
        self.steps = torch.zeros((), device=parameters[0].device)
        self.groups = {decay: [at for at, own in enumerate(decays) if own == decay] for decay in decays}

    @property
    def state(self) -> list[Tensor]:
        return [self.steps, *self.means, *self.squares]

    def gradients(self, loss: Tensor) -> Sequence[Tensor]:
        return torch.autograd.grad(loss, self.parameters, materialize_grads=True)

    def step(self, gradients: Sequence[Tensor]) -> None:
        self.steps += 1
        for decay, members in self.groups.items():
            torch._fused_adam_(
                [self.parameters[at].detach() for at in members],
                [gradients[at].contiguous() for at in members],  # the kernel walks memory, whatever the strides
                [self.means[at] for at in members],
                [self.squares[at] for at in members],
                [],
                [self.steps] * len(members),
                lr=self.learning_rate,
                beta1=0.9,
                beta2=0.999,
                weight_decay=decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
