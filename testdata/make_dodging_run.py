#!/usr/bin/env python3
"""Trains testdata/dodging-run again. Needs drceval on PATH, and jax, numpy, onnx, pillow and shapely.

The network of make_example_run.py learns to steer round boxes on `bean` and `reinvent_base`, by copying a teacher that
knows the geometry: the car's place on the road, the bends ahead and the next box. The car answers its steering so late
that pure pursuit weaves into boxes, so the teacher is first fitted to a simple model of the car.
"""

import argparse
import json
import math
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import shapely
from make_example_run import Weights, adam, export, log_policy, random_weights
from numpy.typing import NDArray
from PIL import Image

RUN = Path(__file__).resolve().parent / "dodging-run"
ANGLES, SPEED = [-30, -15, 0, 15, 30], 0.8
DENSE = [(768, 48), (48, len(ANGLES))]
# The updates after which a checkpoint is written.
CHECKPOINTS = [50, 200, 600, 2500, 8000]
BATCH, LEARNING_RATE = 64, 0.002
# For each track. A call of `drceval frames` draws at most 20,000 poses.
CALLS, POSES = 3, 15_000
# As in src/sim/builtin/layouts.rs: x, y and the radius of the bend there, anticlockwise.
BEAN = [(0.0, 0.0, 1.0), (5.4, 0.0, 0.9), (5.4, 3.2, 0.8), (2.7, 1.9, 1.4), (0.0, 3.2, 0.8)]
# From the centre line, on a road 0.76 m wide: where boxes stand, and the band in which the car should pass them.
LANE_M, CLEAR_M, EDGE_M = 0.19, 0.29, 0.33
# The classic car at SPEED: its step, its curvature for each degree, and the share of a change that it makes in a step.
STEP_M, CURVATURE, RESPONSE = 0.056, 0.053, 0.2
# How far the camera is ahead of the car's centre, and the tangent of half its field of view.
CAMERA_M, VIEW = 0.14, 0.58
STEPS, TEACHER_UPDATES = 80, 3000
TRAINING_PARAMS = """\
NUMBER_OF_OBSTACLES: '4'
RACE_TYPE: OBJECT_AVOIDANCE
RANDOMIZE_OBSTACLE_LOCATIONS: 'True'
WORLD_NAME: bean
"""
Floats = NDArray[np.float64]
# Places and directions in plan view, as x + iy.
Points = NDArray[np.complex128]


class Drives(NamedTuple):
    """Short drives, measured along the centre line and to its left. The last axis counts them."""

    distance: Floats
    left: Floats
    askew: Floats
    # The centre line's place, direction and curvature at each STEP_M onwards.
    road: Points
    forward: Points
    bends: Floats
    # Three boxes: their places, the distances to them, and their sides, where left is 1.
    boxes: Points
    gaps: Floats
    sides: Floats
    response: Floats
    # Degrees added to the steering at each step.
    slips: Floats


def bean() -> shapely.LinearRing:
    corners = [complex(x, y) for x, y, _ in BEAN]
    points: list[complex] = []
    for at, (corner, (_, _, radius)) in enumerate(zip(corners, BEAN, strict=True)):
        before, after = corner - corners[at - 1], corners[(at + 1) % len(corners)] - corner
        turn, forward = np.angle(after / before), before / abs(before)
        entry, inward = corner - forward * radius * math.tan(abs(turn) / 2), 1j * forward * math.copysign(radius, turn)
        points.extend(entry + inward * (1 - np.exp(1j * np.linspace(0, turn, 20))))
    return shapely.LinearRing([(point.real, point.imag) for point in points])


def beside(centre: shapely.LinearRing, distance: Floats, left: Floats) -> tuple[Points, Points]:
    """The places that far along the centre line and to its left, and the road's direction there."""
    behind, on, ahead = (
        shapely.get_coordinates(shapely.line_interpolate_point(centre, (distance + step) % centre.length)) @ [1, 1j]
        for step in (-0.05, 0, 0.05)
    )
    forward = (ahead - behind) / abs(ahead - behind)
    return on + 1j * forward * left, forward


def random_drives(rng: np.random.Generator, centre: shapely.LinearRing) -> Drives:
    distance = rng.uniform(0, centre.length, POSES)
    left, askew = rng.uniform(-0.4, 0.4, POSES), rng.normal(0, 0.25, POSES)
    gaps = np.cumsum([rng.uniform(1, 4, POSES), *rng.uniform(2, 4, (2, POSES))], axis=0)
    sides = rng.choice([-1.0, 1.0], (3, POSES))
    # After a crash the car is put 1 m before the box, in the other lane.
    reset = rng.random(POSES) < 0.15
    gaps[0, reset], left[reset], askew[reset] = 1, -sides[0, reset] * LANE_M, 0
    table = np.linspace(0, centre.length, 2000)
    onwards = distance + STEP_M * np.arange(-2, 2 * STEPS)[:, None]
    road, forward = (np.interp(onwards, table, line, period=centre.length) for line in beside(centre, table, 0 * table))
    boxes = np.stack([beside(centre, *box)[0] for box in zip(distance + gaps, sides * LANE_M, strict=True)])
    bends = np.angle(forward[4:] / forward[:-4]) / (4 * STEP_M)
    # The slips last four steps each, as a network's mistakes do.
    response, slips = RESPONSE * rng.uniform(0.8, 1.25, POSES), rng.normal(0, 6, (STEPS // 4, POSES)).repeat(4, 0)
    return Drives(distance, left, askew, road[2:], forward[2:], bends, boxes, gaps, sides, response, slips)


def advice(teacher: Weights, odd: jax.Array, even: jax.Array) -> jax.Array:
    """A steering angle. In a mirror, it and the `odd` measurements change sign, and the `even` ones do not."""
    x = jnp.stack([jnp.concatenate([sign * odd, even]).T for sign in (1, -1)])
    for kernel, bias in teacher:
        x = jnp.tanh(x @ kernel + bias)
    return ANGLES[-1] * jnp.tanh(2 * (x[0] - x[1]))[:, 0]


@jax.jit
def follow(teacher: Weights, drives: Drives) -> tuple[jax.Array, ...]:
    """At each step of each drive: the car's distance, left and askew, the teacher's angle, and the cost."""

    def step(state: tuple[jax.Array, ...], slip: jax.Array) -> tuple[tuple[jax.Array, ...], tuple[jax.Array, ...]]:
        along, left, askew, curvature, steering = state
        ahead = jnp.round(along / STEP_M).astype(int) + jnp.arange(0, 26, 5)[:, None]
        bends, gaps = jnp.take_along_axis(drives.bends, ahead, 0, mode="clip"), drives.gaps - along
        # It is told only what a frame shows: not how fast the car is turning, nor of a box out of view.
        road, forward = (jnp.take_along_axis(at, ahead[:1], 0, mode="clip") for at in (drives.road, drives.forward))
        view = (drives.boxes - road - 1j * forward * left) / (forward * jnp.exp(1j * askew)) - CAMERA_M
        seen = jnp.clip((2.8 - gaps) / 0.6, 0, 1) * (gaps > 0.25) * (abs(view.imag) < VIEW * view.real + 0.15)
        box = jnp.stack([seen, seen * (gaps - 1)])
        odd = jnp.concatenate([jnp.stack([4 * left, 3 * askew]), bends / 2, (box * drives.sides).sum(1)])
        angle = advice(teacher, odd, box.sum(1))
        alongside = jnp.clip((0.7 - abs(gaps)) / 0.25, 0, 1)
        near = (alongside * jax.nn.relu(CLEAR_M + drives.sides * (left + 0.1 * askew * jnp.tanh(4 * gaps))) ** 2).sum(0)
        cost = 100 * (near + 2 * jax.nn.relu(abs(left) - EDGE_M) ** 2) + 0.3 * askew**2 + 1e-4 * angle**2
        record = drives.distance + along, left, askew, angle, jnp.log1p(cost)
        curvature += drives.response * (CURVATURE * steering - curvature)
        advance = STEP_M * jnp.cos(askew) / jnp.maximum(1 - bends[0] * left, 0.4)
        askew += STEP_M * curvature - advance * bends[0]
        # The car's centre is 0.08 m ahead of the axle that it turns about.
        left += STEP_M * jnp.sin(askew + 0.08 * curvature)
        return (along + advance, left, askew, curvature, jnp.clip(angle + slip, ANGLES[0], ANGLES[-1])), record

    zero, turning = jnp.zeros_like(drives.left), jnp.asarray(0.6 * drives.bends[0])
    start: tuple[jax.Array, ...] = zero, jnp.asarray(drives.left), jnp.asarray(drives.askew), turning, zero
    return jax.lax.scan(step, start, drives.slips)[1]


def fit_teacher(rng: np.random.Generator, centres: list[shapely.LinearRing]) -> Weights:
    @jax.jit
    def improve(teacher: Weights, mean: Weights, square: Weights, drives: Drives, update: int) -> tuple[Weights, ...]:
        gradient = jax.grad(lambda t: follow(t, drives)[-1].mean())(teacher)
        # One drive that spins would otherwise swamp the rest.
        size = sum((g**2).sum() for g in jax.tree.leaves(gradient)) ** 0.5
        gradient = jax.tree.map(lambda g: g / size, gradient)
        return adam(teacher, mean, square, gradient, update, 0.01 * (1 - update / TEACHER_UPDATES))

    pools = [random_drives(rng, centre) for centre in centres]
    shapes = [(12, 24), (24, 24), (24, 1)]
    teacher = [(jnp.asarray(rng.normal(0, 0.5 / rows**0.5, (rows, to))), jnp.zeros(to)) for rows, to in shapes]
    mean = square = jax.tree.map(jnp.zeros_like, teacher)
    for update in range(1, TEACHER_UPDATES + 1):
        batch = rng.choice(POSES, 128)
        drives = Drives._make(field[..., batch] for field in pools[update % len(pools)])
        teacher, mean, square = improve(teacher, mean, square, drives, update)
    return teacher


def draw(track: list[str], car: tuple[Points, Points], boxes: list[tuple[Points, Points]]) -> NDArray[np.uint8]:
    def rows(poses: tuple[Points, Points], model: str = "") -> str:
        numbered = enumerate(zip(poses[0], np.angle(poses[1], deg=True), strict=True))
        return "".join(f"{n}.png,{model}{at.real:.4f},{at.imag:.4f},{yaw:.2f}\n" for n, (at, yaw) in numbered)

    with tempfile.TemporaryDirectory() as folder:
        poses, objects, out = (Path(folder) / name for name in ("poses.csv", "objects.csv", "frames"))
        poses.write_text("image,x,y,yaw_deg\n" + rows(car))
        objects.write_text("image,model,x,y,yaw_deg\n" + "".join(rows(box, "box_obstacle,") for box in boxes))
        files = ["--poses", str(poses), "--objects", str(objects), "--out", str(out)]
        subprocess.run(["drceval", "frames", *track, "--car", "classic", *files], check=True)
        return np.stack([np.asarray(Image.open(out / f"{n}.png").convert("L")) for n in range(len(car[0]))])


def lessons(
    rng: np.random.Generator, teacher: Weights, track: list[str], centre: shapely.LinearRing
) -> tuple[NDArray[np.uint8], Floats]:
    """One frame from each of many drives, and the teacher's steering angle there."""
    drives = random_drives(rng, centre)
    # Larger slips than it was fitted with, so that it shows how to recover.
    records = np.array(follow(teacher, drives._replace(slips=2 * drives.slips)), float)
    distance, left, askew, angles, _ = records[:, rng.choice(STEPS, POSES), np.arange(POSES)]
    place, forward = beside(centre, distance, left)
    placed = zip(drives.distance + drives.gaps, drives.sides * LANE_M, strict=True)
    return draw(track, (place, forward * np.exp(1j * askew)), [beside(centre, *box) for box in placed]), angles


@jax.jit
def learn(
    weights: Weights, mean: Weights, square: Weights, greys: jax.Array, angles: jax.Array, update: int
) -> tuple[Weights, Weights, Weights]:
    # An angle between two actions is shared between them.
    off = angles[:, None] - jnp.array(ANGLES)
    shares = jax.nn.relu(1 - abs(off) / (ANGLES[1] - ANGLES[0]))
    gradient = jax.grad(lambda w: -(shares * log_policy(w, greys)).sum(1).mean())(weights)
    return adam(weights, mean, square, gradient, update, LEARNING_RATE * (1 - update / (CHECKPOINTS[-1] + 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", type=Path, help="the simulator's worlds, as for drceval's --worlds")
    worlds = parser.parse_args().worlds
    base = shapely.LinearRing(np.load(worlds / "routes/reinvent_base.npy")[:, :2])
    tracks = [(["--track", "bean"], bean()), (["--track", "reinvent_base", "--worlds", str(worlds)], base)]
    rng = np.random.default_rng(0)
    teacher = fit_teacher(rng, [centre for _, centre in tracks])
    drawn = [lessons(rng, teacher, track, centre) for track, centre in tracks for _ in range(CALLS)]
    greys, angles = (np.concatenate(parts) for parts in zip(*drawn, strict=True))
    weights = random_weights(rng, DENSE)
    mean = square = jax.tree.map(jnp.zeros_like, weights)
    shutil.rmtree(RUN, ignore_errors=True)
    RUN.mkdir()
    for update in range(1, CHECKPOINTS[-1] + 1):
        batch = rng.choice(len(angles), BATCH)
        seen, wanted = greys[batch, None].astype("f4"), angles[batch]
        # Half are mirrored, and all are lit a little differently.
        seen[::2], wanted[::2] = seen[::2, :, :, ::-1], -wanted[::2]
        seen *= rng.uniform(0.9, 1.1, (BATCH, 1, 1, 1)).astype("f4")
        weights, mean, square = learn(weights, mean, square, seen, wanted, update)
        if update in CHECKPOINTS:
            export(weights, RUN / f"model_{CHECKPOINTS.index(update) + 1}.onnx")
    actions = [{"steering_angle": angle, "speed": SPEED} for angle in ANGLES]
    metadata = {"action_space": actions, "action_space_type": "discrete", "sensor": ["FRONT_FACING_CAMERA"]}
    (RUN / "model_metadata.json").write_text(json.dumps(metadata | {"version": "3"}, indent=2) + "\n")
    (RUN / "training_params.yaml").write_text(TRAINING_PARAMS)


if __name__ == "__main__":
    main()
