"""Batch normalisation of node features."""

from torch import Tensor
from torch.nn import BatchNorm1d

from vicinal import ops


class BatchNorm(BatchNorm1d):
    """``torch.nn.BatchNorm1d`` over the rows, and with ``relu`` its activation in the same pass.

    Fewer than two rows have no variance, so they are scaled as in evaluation.
    """

    def __init__(self, n_features: int) -> None:
        super().__init__(n_features)

    def forward(self, x: Tensor, relu: bool = False, counts: Tensor | None = None) -> Tensor:
        """``counts`` says how many equal rows each one stands for."""
        rows = x.flatten(0, -2)
        assert self.running_mean is not None and self.running_var is not None
        statistics = self.running_mean, self.running_var, self.weight, self.bias
        training = self.training and (len(rows) > 1 or (counts is not None and bool(counts.sum() > 1)))
        return ops.batch_norm(rows, *statistics, training=training, relu=relu, counts=counts).view(x.shape)
