"""Models for `App`: real files, and ones that give a set answer and keep their input."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tilt_keras import angles
from tilt_keras.tilt.decision import advise


class File:
    def __init__(self, path):
        self.run = Interpreter(str(path), num_threads=1).get_signature_runner()
        self.inputs, self.outputs = (
            {name: tensor["shape"].tolist() for name, tensor in side.items()}
            for side in (self.run.get_input_details(), self.run.get_output_details())
        )

    def __call__(self, **inputs):
        return self.run(**inputs)


class OnePass:
    def __init__(self, distribution=None, size=4):
        self.answer = {"probabilities": np.float32(bell(0) if distribution is None else distribution)[None]}
        self.inputs = {"pixels": (1, size, size, 3)}

    @property
    def outputs(self):
        return {name: value.shape for name, value in self.answer.items()}

    def __call__(self, **inputs):
        self.seen = inputs
        return self.answer


class WholePhoto(OnePass):
    def __init__(self, distribution=None, size=4, **kind):
        super().__init__(distribution, size)
        self.inputs["aspect"] = (1,)
        (distribution,) = self.answer["probabilities"]
        self.answer = {name: np.float32([value]) for name, value in advise(distribution, **kind).items()}
        self.answer["probabilities"] = np.repeat(distribution / 4, 4)[None]


def bell(centre_deg, width_deg=0.8):
    return angles.from_logits(-0.5 * np.square(angles.offsets_from(centre_deg) / width_deg))
