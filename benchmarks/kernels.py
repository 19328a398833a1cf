"""Each CPU kernel against what the machine can do: python benchmarks/kernels.py

The bytes are those that a kernel must move if nothing is cached: each operand once, and a source's row for every edge.
A share above 100% is the cache's doing.
"""

import timeit

import datasets
import torch

import vicinal
from vicinal.ops import cpu
from vicinal.training.view import View

WIDTH = 256


def seconds(call):
    return min(timeit.repeat(call, number=1, repeat=9))


def main():
    graph = vicinal.Graph.from_scipy(datasets.arrays("large")[0])
    x, y = (torch.from_numpy(cpu.empty(graph.n_nodes, WIDTH)).normal_() for _ in range(2))
    matrix = View(graph, x).localised(WIDTH).graph.with_self_loops().normalized().matrix
    sparse = matrix.pattern.indptr, matrix.pattern.indices, matrix.values_like(x)
    weight, key, bits = torch.randn(WIDTH, WIDTH), torch.tensor([1]), cpu.positive_bits(x)
    bandwidth = 2 * x.nbytes / seconds(lambda: torch.mul(x, 2, out=y))
    print(
        f"One pass from memory to memory: {bandwidth / 1e9:.0f} GB/s\n\n| Kernel | Time | Share of that "
        "|\n|---|---|---|"
    )
    for name, call, n_bytes in (
        ("Sparse product", lambda: cpu.spmm(*sparse, x, None, 1.0), x.nbytes + len(sparse[1]) * (8 + 4 * WIDTH)),
        ("Bias, ReLU and dropout", lambda: cpu.activate(x, weight[0], True, 0.5, key), 2 * x.nbytes),
        ("ReLU's bits", lambda: cpu.positive_bits(x), x.nbytes),
        ("Their gradient", lambda: cpu.keep_where(x, bits, 2.0), 2 * x.nbytes),
    ):
        print(f"| {name} | {(taken := seconds(call)) * 1e3:.1f} ms | {n_bytes / taken / bandwidth:.0%} |")
    for name, ours, theirs in (
        ("Dense product", lambda: cpu.matmul(x, weight, None), lambda: torch.mm(x, weight, out=y)),
        ("Its weight's gradient", lambda: cpu.gram(x, y), lambda: x.T @ y),
    ):
        own, rate = seconds(ours), 2 * x.numel() * WIDTH / 1e9
        print(
            f"| {name} | {own * 1e3:.0f} ms | {2 * x.nbytes / own / bandwidth:.0%}; {rate / own:.0f} GFLOP/s, where "
            f"PyTorch has {rate / seconds(theirs):.0f} |"
        )


if __name__ == "__main__":
    main()
