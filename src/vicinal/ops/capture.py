"""Record a small step on a GPU as a CUDA graph. Launching its kernels from Python takes longer than running them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vicinal.ops.random import generator

_MOST_BYTES = 1 << 31  # written by a step: its graph holds on to its memory, and a larger step has little to gain


def reads_values(operator: Any, args: Any) -> bool:
    """Whether an operation hands a tensor's values to Python, or has a result whose shape depends on them."""
    if operator is torch.ops.aten.index.Tensor:
        return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in args[1])
    return torch.Tag.data_dependent_output in operator.tags or torch.Tag.dynamic_output_shape in operator.tags


class Watching(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports the compiler


class Rehearsal(Watching):
    """Tells whether a step stays on the device and never waits for it. A capture that fails cannot be undone."""

    def __init__(self) -> None:
        super().__init__()
        self.stays, self.n_bytes = True, 0

    @property
    def can_capture(self) -> bool:
        return self.stays and self.n_bytes <= _MOST_BYTES

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view:
            tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, Tensor)]
            if reads_values(operator, args) or any(each.is_cpu and each.numel() for each in tensors):
                self.stays = False
            self.n_bytes += result.nbytes if isinstance(result, Tensor) else 0
        return result


def capture(step: Callable[[], Tensor], device: torch.device) -> tuple[Callable[[], None], Tensor]:
    """A function that runs the step, and the tensor that it leaves the result in. Capturing runs nothing."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
    if (own := generator(device)) is not None:
        graph.register_generator_state(own)
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            result = step().detach()
        finally:
            graph.capture_end()
    torch.cuda.current_stream(device).wait_stream(stream)
    return graph.replay, result
