"""An embedding for tokens that are described by several categorical features."""

from torch import Tensor, nn
from torch.nn.functional import embedding_bag


class SummedEmbedding(nn.Embedding):
    """Maps row numbers, (..., features), to the sum of those rows, (..., width).

    It equals `nn.Embedding` followed by a sum, but never holds the separate rows in memory.
    """

    def forward(self, rows: Tensor) -> Tensor:
        sums = embedding_bag(rows.flatten(0, -2), self.weight, mode="sum")
        return sums.unflatten(0, rows.shape[:-1])
