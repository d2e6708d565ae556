"""How the belt moves, as told by the things on it."""

import math

import numpy as np

from edge_clad.parts.frame import Array

# A belt that backs up by more than so many frames' lengths, and further than it ever came, has changed direction.
_LONGEST_REVERSE = 5
# What is expected of a belt, in frames' lengths and seconds. More is followed too, on good evidence.
_ACCELERATION = 2.0
_TOP_SPEED = 10.0


class Motion:
    def __init__(self, size: Array) -> None:
        self.size = size
        """The frame's width and height."""
        self.velocity = np.zeros(2)
        """In pixels a second."""
        self.forward = np.zeros(2)
        """The unit vector along which parts pass, also while the belt backs up. Zero until the belt has moved."""
        self._travel = np.zeros(2)
        self._unmeasured_s = math.inf
        self._farthest = 0.02 * size.max()

    def expect(self, elapsed_s: float) -> tuple[Array, float]:
        """How far the belt has probably moved in this time, and by how many pixels that may be out."""
        self._unmeasured_s += elapsed_s
        shift, unknown_speed = self.velocity * elapsed_s, min(_ACCELERATION * self._unmeasured_s, _TOP_SPEED)
        return shift, 0.5 * math.hypot(*shift) + (0.02 + unknown_speed * elapsed_s) * self.size.max()

    def add(self, shift: Array, elapsed_s: float) -> None:
        # Boxes jitter by a pixel or two, which is smoothed away. A real change of speed is followed at once.
        steady = math.dist(shift, self.velocity * elapsed_s) < 0.004 * self.size.max()
        self.velocity = self.velocity + (0.3 if steady else 1) * (shift / elapsed_s - self.velocity)
        self._travel, self._unmeasured_s = self._travel + shift, 0.0
        if (distance := math.hypot(*self._travel)) >= self._farthest:
            self.forward, self._farthest = self._travel / distance, min(distance, _LONGEST_REVERSE * self.size.max())
            self._travel = self.forward * self._farthest

    def progress(self, point: Array) -> float:
        """How far a point is past the frame's middle, as a share of the frame: from -0.5 to 0.5."""
        return float((point / self.size - 0.5) @ self.forward)
