"""Who is at the wheel while recording: a script that reads the track's geometry, or a person."""

import math
import random

import numpy as np
import pygame
from simulator import Controls, Episode

# Lengths are in the simulator's units: the road is 13.3 wide, and its points are 3.5 apart.
POINT_SPACING = 3.5
TOP_SPEED = 72.0
CORNERING_GRIP = 150.0
BRAKING = 90.0
# The camera shows about this many points ahead. Reacting to more would not be learnable.
VISIBLE_POINTS = 11
DEAD_ZONE_RAD = 0.12
# Steering is all or nothing, so the car weaves unless it allows for how fast it is already turning.
DAMPING_S = 0.08


class Scripted:
    """Aims at a point on the centre line, and slows for the bends that are in view."""

    def __init__(self, episode: Episode) -> None:
        self.hull = episode.world.car.hull
        self.points = np.array([tile[2:] for tile in episode.world.track])
        self.headings = np.array([tile[1] for tile in episode.world.track])
        self.nearest = 0

    def __call__(self) -> Controls:
        position = np.array(self.hull.position)
        nearby = (self.nearest + np.arange(-3, 12)) % len(self.points)
        self.nearest = nearby[np.linalg.norm(self.points[nearby] - position, axis=1).argmin()]
        speed = math.hypot(*self.hull.linearVelocity)

        target = self.points[(self.nearest + 3 + int(speed / 25)) % len(self.points)]
        right, forward = self.hull.GetLocalPoint(tuple(target))
        bearing = math.atan2(-right, forward) - DAMPING_S * self.hull.angularVelocity
        steer = "NOTHING" if abs(bearing) < DEAD_ZONE_RAD else "LEFT" if bearing > 0 else "RIGHT"

        wanted = self.safe_speed()
        if speed > wanted + 5:
            return steer, "BRAKE"
        # The car is rear-driven, and spins under power in a turn.
        if speed < wanted and (steer == "NOTHING" or speed < 25):
            return steer, "ACCELERATE"
        return steer, "NOTHING"

    def safe_speed(self) -> float:
        ahead = np.arange(VISIBLE_POINTS)
        headings = np.unwrap(self.headings[(self.nearest + np.arange(VISIBLE_POINTS + 3)) % len(self.points)])
        curvature = np.abs(headings[3:] - headings[:-3]) / (3 * POINT_SPACING) + 1e-6
        limits = np.sqrt(CORNERING_GRIP / curvature + 2 * BRAKING * POINT_SPACING * ahead)
        return min(TOP_SPEED, float(limits.min()))


def keyboard() -> Controls:
    """The arrow keys."""
    if pygame.event.get(pygame.QUIT):
        raise KeyboardInterrupt
    keys = pygame.key.get_pressed()
    steer = "LEFT" if keys[pygame.K_LEFT] else "RIGHT" if keys[pygame.K_RIGHT] else "NOTHING"
    pedal = "BRAKE" if keys[pygame.K_DOWN] else "ACCELERATE" if keys[pygame.K_UP] else "NOTHING"
    return steer, pedal


class Disturbances:
    """Now and then overrides the driver for a few steps.

    The label stays what the driver asked for, so the data shows how to get back on line. It also
    stops a policy from just repeating its last action, which it can read off the dashboard.
    """

    def __init__(self, seed: int, chance: float) -> None:
        self.random = random.Random(seed)
        self.chance = chance
        self.queue: list[Controls] = []

    def apply(self, controls: Controls) -> Controls:
        if not self.queue and self.random.random() < self.chance:
            nudges = [("LEFT", "NOTHING"), ("RIGHT", "NOTHING"), ("NOTHING", "ACCELERATE"), ("NOTHING", "BRAKE")]
            self.queue = self.random.choices(nudges, weights=[3, 3, 1, 1]) * self.random.randint(2, 7)
        return self.queue.pop() if self.queue else controls
