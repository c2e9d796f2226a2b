#!/usr/bin/env python3
"""Fit one car's motion to recordings of Gazebo, and write the weights that src/sim/motion reads. Needs jax.

A small network gives the spread of each step's mean velocity, from the last few steps and the commands. It is fitted
first to single steps by likelihood, and then also to whole seconds by the energy score, which rewards honest scatter.
It never sees a lap time or a reset.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

Array = Any
Weights = list[tuple[Array, Array]]
ROOT = Path(__file__).resolve().parents[2]
MOVES, SPAN, DRAWS, WIDTHS = 5, 15, 6, (47, 96, 96, 96, 15)
# Each triple is forwards and leftwards in m/s, and the turn in rad/s.
UNIT, CHANGE_UNIT, MOST = np.array([[2, 0.3, 2], [0.15, 0.08, 0.4], [5, 5, 40]], "f4")
MIRROR = np.array([1, -1, -1])
COMMAND_UNIT, KICK = np.array([20, 2]), 0.115
# Of the steering, of the speed, and of the steering's kicks.
LAGS_S = np.array([0.03, 0.08, 0.2, 0.5] * 2 + [0.5])


def told(commands: NDArray[np.float64], latency_s: Array, step_s: Array) -> NDArray[np.float64]:
    """What the network knows of the commands and their timing, at each step of a drive from rest."""
    lagged, last, older, last_step_s, rows = np.zeros(9), np.zeros(2), np.zeros(2), 1 / 15, []
    for command, wait, step in zip(commands / COMMAND_UNIT, latency_s, step_s, strict=True):
        before, held, new = lagged, np.append(np.repeat(last, 4), 0), np.append(np.repeat(command, 4), 0)
        lagged = held + (lagged - held) * np.exp(-wait / LAGS_S)
        lagged[8] += 3 * np.clip(command[0] - last[0], -KICK, KICK)
        lagged = new + (lagged - new) * np.exp((wait - step) / LAGS_S)
        timing = [(wait - 0.03) * 50, (step - 1 / 15) * 80, (last_step_s - 1 / 15) * 80]
        mean = command + (last - command) * wait / step
        rows.append(np.concatenate([before, 3 * (lagged - before), command, last, older, mean, timing]))
        last, older, last_step_s = command, last, step
    return np.array(rows)


def drives(file: Path, usual_ms: float) -> list[NDArray[np.float64]]:
    """Each drive from rest, as rows of x, y, yaw, steering, speed, latency and the step's length."""
    found = defaultdict(list)
    for row in csv.DictReader(file.read_text().splitlines()):
        # These laps are left for the tests.
        if row.get("checkpoint", "").endswith(("2", "4", "6")):
            continue
        key = tuple(row.get(name) for name in ("episode", "run", "checkpoint", "world", "start_fraction", "resets"))
        timing = float(row.get("latency_ms", 30)) / 1000, float(row.get("step_ms", usual_ms)) / 1000
        found[key].append([*(float(row[name]) for name in ("x", "y", "yaw_deg", "steering", "speed")), *timing])
    return [np.array(rows) for rows in found.values() if len(rows) > 2]


def examples(all_drives: list[NDArray[np.float64]]) -> dict[str, Array]:
    """A row for each step, and for its mirror image. `side` lets the network tell the two apart."""
    columns = defaultdict(list)
    for rows in all_drives:
        yaw, step_s = np.unwrap(np.radians(rows[:, 2])), rows[:-1, 6]
        shift = np.diff(rows[:, 0] + 1j * rows[:, 1]) * np.exp(-0.5j * (yaw[1:] + yaw[:-1]))
        velocity = np.column_stack([shift.real, shift.imag, np.diff(yaw)]) / step_s[:, None]
        for side in (1, -1):
            padded = np.vstack([np.zeros((MOVES, 3)), velocity * (MIRROR if side < 0 else 1)])
            columns["moves"].append(np.stack([padded[MOVES - 1 - back : -1 - back] for back in range(MOVES)], 1))
            columns["next"].append(padded[MOVES:])
            columns["told"].append(told(rows[:-1, 3:5] * [side, 1], rows[:-1, 5], step_s))
            columns["yaw"].append(side * yaw[:-1])
            columns["side"].append(np.full(len(step_s), side))
            columns["step_s"].append(step_s)
            columns["left"].append(np.arange(len(step_s), 0, -1))
    return {name: np.concatenate(parts).astype("f4") for name, parts in columns.items()}


def spread(weights: Weights, moves: Array, commands: Array, yaw: Array, side: Array) -> list[Array]:
    """The change of velocity's centre, scale, skew and tails, and how its three parts go together."""
    changes = jnp.arcsinh((moves[:, :-1] - moves[:, 1:]) / CHANGE_UNIT).reshape(len(moves), -1)
    facing = jnp.stack([0.3 * jnp.cos(4 * yaw), 0.3 * jnp.sin(4 * yaw), 0.3 * side], 1)
    values = jnp.concatenate([jnp.arcsinh(moves[:, 0] / UNIT), changes, facing, commands], 1)
    for matrix, bias in weights[:-1]:
        values = values @ matrix + bias
        values = values * (0.5 + 0.5 * values / jnp.sqrt(1 + values * values))
    centre, scale, skew, tails, ties = jnp.split(values @ weights[-1][0] + weights[-1][1], 5, 1)
    return [centre, jnp.exp(4 * jnp.tanh(scale / 4) - 2), jnp.tanh(skew), 1.3 + 0.6 * jnp.tanh(tails), ties]


def tied(ties: Array, ahead: Array, left: Array, turn: Array) -> Array:
    return jnp.stack([ahead + ties[:, 0] * turn + ties[:, 1] * left, left + ties[:, 2] * turn, turn], 1)


def surprise(weights: Weights, data: dict[str, Array], at: Array) -> Array:
    """The mean negative log likelihood of single steps."""
    moves = data["moves"][at]
    centre, scale, skew, tails, ties = spread(weights, moves, data["told"][at], data["yaw"][at], data["side"][at])
    ahead, left, turn = ((data["next"][at] - moves[:, 0]) / CHANGE_UNIT - centre).T
    left = left - ties[:, 2] * turn
    miss = jnp.stack([ahead - ties[:, 0] * turn - ties[:, 1] * left, left, turn], 1) / scale
    inner = jnp.arcsinh(miss) / tails - skew
    normal = jnp.sinh(inner)
    stretch = jnp.cosh(inner) / (tails * scale * jnp.sqrt(1 + miss * miss))
    # Beyond six deviations it grows only linearly, so that one freak step can't upset the fit.
    return (jnp.where(abs(normal) < 6, normal**2 / 2, 6 * abs(normal) - 18) - jnp.log(stretch)).sum(1).mean()


def path(velocity: Array, step_s: Array) -> Array:
    """By step and drive: x, y, and the heading as the sideways miss that it makes 0.4 m on."""
    ahead, left, turn = jnp.moveaxis(velocity * step_s[..., None], -1, 0)
    yaw = jnp.cumsum(turn, 0)
    cos, sin = jnp.cos(yaw - turn / 2), jnp.sin(yaw - turn / 2)
    return jnp.stack([jnp.cumsum(ahead * cos - left * sin, 0), jnp.cumsum(ahead * sin + left * cos, 0), 0.4 * yaw], -1)


def rolled(weights: Weights, data: dict[str, Array], at: Array, noise: Array) -> Array:
    """The paths from these steps on, with this standard normal noise."""

    def step(state: tuple[Array, Array], given: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        (moves, yaw), (now, normal) = state, given
        centre, scale, skew, tails, ties = spread(weights, moves, data["told"][now], yaw, data["side"][now])
        change = centre + tied(ties, *(scale * jnp.sinh((jnp.arcsinh(normal) + skew) * tails)).T)
        velocity = jnp.clip(moves[:, 0] + change * CHANGE_UNIT, -MOST, MOST)
        moves = jnp.concatenate([velocity[:, None], moves[:, :-1]], 1)
        return (moves, yaw + velocity[:, 2] * data["step_s"][now]), velocity

    steps = at + jnp.arange(len(noise))[:, None]
    return path(jax.lax.scan(step, (data["moves"][at], data["yaw"][at]), (steps, noise))[1], data["step_s"][steps])


def energy(weights: Weights, data: dict[str, Array], at: Array, key: Array) -> Array:
    """The scaled energy score of a few draws of the next second. Calm seconds count as much as wild ones."""
    steps, shape = at + jnp.arange(SPAN)[:, None], (SPAN, DRAWS, len(at), 3)
    real = path(data["next"][steps], data["step_s"][steps])[4::5, None]
    noise = jax.random.normal(key, (SPAN, DRAWS * len(at), 3))
    ours = rolled(weights, data, jnp.tile(at, DRAWS), noise).reshape(shape)[4::5]
    miss = jnp.sqrt(((ours - real) ** 2).sum(-1) + 1e-8).mean(1)
    apart = jnp.sqrt(((ours[:, None] - ours[:, :, None]) ** 2).sum(-1) + 1e-8).sum((1, 2)) / (DRAWS * (DRAWS - 1))
    return (miss / apart + jnp.log(apart) / 2).mean()


def fit(weights: Weights, data: dict[str, Array], updates: int, rate: float, seconds_weight: float) -> Weights:
    """Adam with weight decay, at a rate that falls to nothing."""
    starts = jnp.asarray(np.flatnonzero(data["left"] >= SPAN))
    data = jax.tree.map(jnp.asarray, data)

    def loss(weights: Weights, data: dict[str, Array], key: Array) -> Array:
        single, whole, noise = jax.random.split(key, 3)
        total = surprise(
            weights, data, jax.random.randint(single, (1024 if seconds_weight else 384,), 0, len(data["left"]))
        )
        if seconds_weight:
            total += seconds_weight * energy(weights, data, jax.random.choice(whole, starts, (40,)), noise)
        return total

    @jax.jit
    def update(state: tuple[Weights, Weights, Weights], data: dict[str, Array], number: Array) -> Array:
        weights, mean, square = state
        slope = jax.grad(loss)(weights, data, jax.random.key(number))
        size = jnp.sqrt(sum((part**2).sum() for part in jax.tree.leaves(slope)))
        slope = jax.tree.map(lambda part: jnp.nan_to_num(part * jnp.minimum(1, 3 / size)), slope)
        mean = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, mean, slope)
        square = jax.tree.map(lambda old, new: 0.99 * old + 0.01 * new * new, square, slope)
        now = rate * jnp.minimum(1, number / 300) * (1 - number / updates)
        weights = jax.tree.map(lambda w, m, s: w - now * (m / (jnp.sqrt(s) + 1e-7) + 0.03 * w), weights, mean, square)
        return weights, mean, square

    state = weights, *2 * [jax.tree.map(jnp.zeros_like, weights)]
    for number in range(1, updates + 1):
        state = update(state, data, number)
    return list(state[0])


def report(name: str, weights: Weights, data: dict[str, Array]) -> None:
    data, starts = jax.tree.map(jnp.asarray, data), np.flatnonzero(data["left"] >= SPAN)[::9]
    single, whole = (
        surprise(weights, data, jnp.arange(len(data["left"]))),
        energy(weights, data, starts, jax.random.key(0)),
    )
    print(f"{name}: on drives left out, surprise {single:.3f} and energy {whole:.3f}", flush=True)


def write_example(weights: Weights, drive: NDArray[np.float64], file: Path) -> None:
    """Where this arithmetic takes the car on one drive's commands, for the Rust to be tested against."""
    rows, noise = drive[: SPAN + 1] * [1, 1, 0, 1, 1, 1, 1], np.random.default_rng(0).normal(size=(SPAN, 1, 3)).round(2)
    ours = rolled(weights, jax.tree.map(jnp.asarray, examples([rows])), np.array([0]), noise.astype("f4"))
    header = "steering,speed,latency_s,step_s,scatter_ahead,scatter_left,scatter_turn,x,y,yaw"
    np.savetxt(
        file,
        np.hstack([rows[:SPAN, 3:], noise[:, 0], ours[:, 0] / np.array([1, 1, 0.4])]),
        "%.6g",
        ",",
        header=header,
        comments="",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("car", choices=["classic", "classic-v5", "harmonic"])
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--updates", type=int, default=60_000)
    args = parser.parse_args()
    usual_ms = 66 if args.car == "harmonic" else 1000 / 15
    found = [rows for file in args.recordings for rows in drives(file, usual_ms)]
    data, left_out = examples([rows for at, rows in enumerate(found) if at % 20]), examples(found[::20])
    print(f"{len(data['left']) // 2} steps", flush=True)
    random, shapes = np.random.default_rng(0), list(zip(WIDTHS, WIDTHS[1:], strict=False))
    weights: Weights = [
        (random.normal(0, (0.1 if b < 20 else 1.2) / a**0.5, (a, b)).astype("f4"), np.zeros(b, "f4")) for a, b in shapes
    ]
    weights = fit(weights, data, args.updates, 4e-3, 0)
    report("Single steps", weights, left_out)
    weights = fit(weights, data, args.updates // 20, 3e-4, 6)
    report("Whole seconds", weights, left_out)
    parts = (np.asarray(part, "<f4").tobytes() for part in jax.tree.leaves(weights))
    (ROOT / f"src/sim/motion/{args.car}.bin").write_bytes(b"".join(parts))
    write_example(weights, found[0], ROOT / f"testdata/motion/{args.car}.csv")


if __name__ == "__main__":
    main()
