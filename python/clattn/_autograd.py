"""Attention as a function of torch's autograd. Imported only once a torch tensor is seen."""

from typing import Any

import torch

from ._arrays import floats, like
from ._attention import Problem


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, problem: Problem, q: Any, k: Any, v: Any, mask: Any) -> Any:
        out, lse = problem.forward(floats(q, "query"), floats(k, "key"), floats(v, "value"), mask)
        results = torch.from_numpy(out), torch.from_numpy(lse)
        ctx.problem = problem
        ctx.save_for_backward(q, k, v, *results, mask)
        return results[0]

    @staticmethod
    def backward(ctx: Any, *out_grads: Any) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("clattn's attention has no second derivative")
        *saved, mask = ctx.saved_tensors
        arrays = [floats(tensor, "a saved tensor") for tensor in saved]
        grads = ctx.problem.backward(
            arrays, mask, floats(out_grads[0], "the gradient"), ctx.needs_input_grad[4]
        )
        pairs = zip(grads, (*saved[:3], mask), strict=True)
        return None, *(None if grad is None else like(grad, source) for grad, source in pairs)


def apply(problem: Problem, q: Any, k: Any, v: Any, mask: Any) -> Any:
    mask = None if mask is None else torch.as_tensor(mask)
    function: Any = _Attention
    return function.apply(problem, q, k, v, mask).to(q.dtype)
