"""The warm-up, and the default presets' optimiser: Muon (Jordan et al., 2024) for 1 × 1 kernels, Adam for the rest."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from tilt_keras.models.int8 import Tensor

WARM_UP_SHARE = 0.1
KERNEL_DECAY = 0.01
GRADIENT_NORM = 5.0

MOMENTUM = 0.9
SQUARES_MOMENTUM = 0.99
# The quintic that Muon's authors tuned to push all singular values close to 1 in five steps.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5

# Adam's step, as a share of the learning rate, by the first of these that a weight's name contains.
ADAM_SHARES = {
    # A hard sigmoid that shuts has no gradient to open it again. At the other layers' pace, whole blocks go dark.
    "_se/": 0.01,
    # These have to travel from 0 to about 1.
    "alpha": 6.0,
    "position_slopes": 2.0,
    # Dense kernels have small entries. Depthwise kernels, gains and biases have entries near 1.
    "_kernel": 0.15,
    "": 0.3,
}


def warmth(step: int, share_done: float, warm_up_steps: int) -> float:
    """A share of the rate, which rises to 1 over so many steps or a tenth of the run, whichever is sooner."""
    return min(1, max((step + 1) / warm_up_steps, share_done / WARM_UP_SHARE))


class Muon(keras.optimizers.Optimizer):
    """Moves each 1 × 1 kernel along its momentum with all singular values set to 1.

    With the norms frozen, a few directions dominate a kernel's gradient and cap Adam's learning rate. Here all
    directions move equally. The learning rate is the step's length relative to a kernel with unit columns.
    A matrix whose name contains one of `matrices` moves this way too.
    """

    def __init__(
        self,
        learning_rate: float,
        kernel_decay: float,
        adam_shares: Mapping[str, float] = ADAM_SHARES,
        matrices: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.kernel_decay = kernel_decay
        self.adam_shares = dict(adam_shares)
        self.matrices = tuple(matrices)

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._momenta = [self.add_variable_from_reference(variable, "momentum") for variable in variables]
        self._squares = [
            None if self._is_orthogonalized(variable) else self.add_variable_from_reference(variable, "squares")
            for variable in variables
        ]
        self._paths = [variable.path for variable in variables]

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        path, squares = self._paths[index], self._squares[index]
        momentum = MOMENTUM * self._momenta[index] + (1 - MOMENTUM) * gradient
        self.assign(self._momenta[index], momentum)
        if squares is None:
            inputs, outputs = variable.shape[-2:]
            ahead = ops.reshape(MOMENTUM * momentum + (1 - MOMENTUM) * gradient, (inputs, outputs))
            direction = ops.reshape(orthogonalize(ahead), variable.shape)
            share = max(1, outputs / inputs) ** 0.5
        else:
            mean_square = SQUARES_MOMENTUM * squares + (1 - SQUARES_MOMENTUM) * ops.square(gradient)
            self.assign(squares, mean_square)
            steps = ops.cast(self.iterations + 1, "float32")
            unbias = ops.sqrt(1 - SQUARES_MOMENTUM**steps) / (1 - MOMENTUM**steps)
            direction = momentum * ops.rsqrt(mean_square + 1e-16)
            share = unbias * next(share for part, share in self.adam_shares.items() if part in path)
        step = direction * (learning_rate * share)
        if path.endswith("kernel"):
            step = step + variable * (learning_rate * self.kernel_decay)
        self.assign_sub(variable, step)

    def _is_orthogonalized(self, variable: keras.Variable) -> bool:
        if len(variable.shape) == 2:
            return any(part in variable.path for part in self.matrices)
        return len(variable.shape) == 4 and variable.shape[0] == 1

    def get_config(self) -> dict[str, Any]:
        own = {"kernel_decay": self.kernel_decay, "adam_shares": dict(self.adam_shares), "matrices": self.matrices}
        return super().get_config() | own


def orthogonalize(matrix: Tensor) -> Tensor:
    """The matrix with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return ops.transpose(orthogonalize(ops.transpose(matrix)))
    a, b, c = NEWTON_SCHULZ
    x = matrix * ops.rsqrt(ops.sum(ops.square(matrix)) + 1e-24)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = ops.matmul(x, ops.transpose(x))
        x = ops.matmul(a * ops.eye(x.shape[0]) + b * gram + c * ops.matmul(gram, gram), x)
    return x
