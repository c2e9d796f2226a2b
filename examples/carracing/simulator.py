"""Gymnasium's CarRacing, driven by the same two three-way controls that a policy has."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

Frame = NDArray[np.uint8]
Controls = tuple[str, str]

# CarRacing steers left with negative numbers.
STEER = {"NOTHING": 0.0, "LEFT": -1.0, "RIGHT": 1.0}
PEDALS = {"NOTHING": (0.0, 0.0), "ACCELERATE": (1.0, 0.0), "BRAKE": (0.0, 0.8)}
EPISODE_STEPS = 1000
# Scores are reported on these tracks, so no recording may use them.
TEST_SEEDS = range(10)


class Episode:
    """One attempt at the track that `seed` generates."""

    def __init__(self, seed: int, steps: int = EPISODE_STEPS, window: bool = False) -> None:
        mode = "human" if window else None
        self.env = gym.make("CarRacing-v3", render_mode=mode, max_episode_steps=steps)
        self.frame: Frame = self.env.reset(seed=seed)[0]
        self.score = 0.0
        self.over = False

    @property
    def world(self) -> Any:
        """The simulator's own state, which a policy never sees."""
        return self.env.unwrapped

    def step(self, controls: Controls) -> None:
        steer, accelerate = controls
        action = np.array([STEER[steer], *PEDALS[accelerate]], dtype=np.float32)
        self.frame, reward, finished, out_of_time, _ = self.env.step(action)
        self.score += float(reward)
        self.over = finished or out_of_time
        if self.over:
            self.env.close()
