"""How a network's training is divided into steps."""

import math
from typing import NamedTuple

from anatomykit.shape_prior import thresholds


class Schedule(NamedTuple):
    """So many `steps`, each on a `batch` of augmented scans."""

    steps: int
    batch: int = 1

    def batched(self) -> "Schedule":
        """Far fewer and larger steps that teach as much, for a GPU, where a step's size hardly counts."""
        views, least = thresholds.BATCHED_EFFORT * self.steps, min(self.steps, thresholds.LEAST_BATCHED_STEPS)
        batch = min(math.isqrt(self.steps // thresholds.STEPS_PER_SQUARED_BATCH), thresholds.LARGEST_BATCH)
        batch = min(batch, views // least)
        return Schedule(views // batch, batch)

    def split(self, share: float) -> tuple["Schedule", "Schedule"]:
        first = int(share * self.steps)
        return self._replace(steps=first), self._replace(steps=self.steps - first)

    @property
    def momenta(self) -> tuple[float, float]:
        """The gradient's, and its square's."""
        return thresholds.MOMENTA[self.batch > 1]

    def rate(self, step: int) -> float:
        """As a multiple of the usual learning rate. A batch's gradient is surer, so it is followed further."""
        rate = min((step + 1) / thresholds.WARM_UP_STEPS[self.batch > 1], 1, 1.25 * (1 - step / self.steps))
        rate *= (thresholds.FULL_RATE_STEPS / max(self.steps, thresholds.FULL_RATE_STEPS)) ** 0.5
        return rate * min(self.batch ** (1 / 3), thresholds.MOST_RATE_GAIN)
