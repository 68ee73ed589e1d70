"""PyTorch functions as contenders, forward or backward."""

import numpy as np
import torch


def tensor(array):
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def first_as_array(result):
    result = result[0] if isinstance(result, tuple | list) else result
    return (result.float() if result.dtype is torch.bfloat16 else result).detach().numpy()


def pytorch(problem, function, *inputs):
    """Return the call and its view. Backward is timed alone, unless the workload has no saved indices."""
    tensors = [tensor(x) for x in inputs]
    if not problem.workload.is_backward:
        return lambda: function(*tensors), first_as_array
    leaves = [x.requires_grad_() for x in tensors if x.is_floating_point()]

    def output():
        result = function(*tensors)
        return result[0] if isinstance(result, tuple) else result

    saved = output()
    grad = tensor(problem.as_peers_see(problem.grad))
    grad = grad if grad.ndim == saved.ndim else grad.unsqueeze(2)
    # A lone node is called directly, which spares the peer the cost of the autograd engine.
    is_lone = getattr(saved.grad_fn.next_functions[0][0], "variable", None) is leaves[0] and not hasattr(
        saved.grad_fn, "apply"
    )

    def differentiate(y):
        if not is_lone:
            return torch.autograd.grad(y, leaves, grad, retain_graph=True)
        with torch.no_grad():
            return y.grad_fn(grad)

    def dense(gradients):
        # The gradient of a mean is a broadcast view until something needs its memory.
        first = gradients[0] if isinstance(gradients, tuple) else gradients
        return first.clone() if 0 in first.stride() else first

    if problem.workload.direction in ("search", "step"):
        return lambda: dense(differentiate(output())), first_as_array
    return lambda: dense(differentiate(saved)), first_as_array
