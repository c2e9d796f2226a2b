#!/usr/bin/env python3
"""Time every command with its defaults, on a small input and one ten times larger, beside a floor. Prints Markdown.

The floor is the time to read the input's bytes, plus the network's products at the rate of NumPy's matrix multiply.
"""

import argparse
import csv
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import boto3
import numpy as np
from bench import Bench, Command, Cost

# Three convolutions and the dense layer of DeepRacer's shallow network, for one frame.
PRODUCTS = 29 * 39 * 32 * 64 + 13 * 18 * 64 * 512 + 11 * 16 * 64 * 576 + 11264 * 512
# A heat map runs the dense layer twice more for each of 64 channels.
FRAMES_A_MAP = 1 + 128 * 11264 * 512 / PRODUCTS
BUILT_IN_FRAMES = 612
REPORTED_MAPS = 12
# Two laps each of the pick and the runner-up.
REPLAYED = 4 * 200


def products_a_second() -> float:
    matrix, times = np.ones((2048, 2048), np.float32), []
    for _ in range(5):
        start = time.perf_counter()
        _ = matrix @ matrix
        times.append(time.perf_counter() - start)
    return len(matrix) ** 3 / min(times)


@contextmanager
def minio(binary: Path, work: Path, run: Path) -> Iterator[str]:
    """A server on loopback that holds `run` as s3://bucket/run."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    os.environ.update(AWS_ACCESS_KEY_ID="benchmark", AWS_SECRET_ACCESS_KEY="benchmark", AWS_REGION="us-east-1")
    settings = {"MINIO_ROOT_USER": "benchmark", "MINIO_ROOT_PASSWORD": "benchmark", "HOME": str(work)}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with tempfile.TemporaryDirectory(dir=work) as data:
        command = [str(binary), "server", "--address", address, data]
        server = subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            time.sleep(2)
            client = boto3.client("s3", endpoint_url=f"http://{address}")
            client.create_bucket(Bucket="bucket")
            for file in run.iterdir():
                client.put_object(Bucket="bucket", Key=f"run/model/{file.name}", Body=file.read_bytes())
            yield f"http://{address}"
        finally:
            server.kill()
            server.wait()


class Commands(Bench):
    def steps(self) -> float:
        tables = [self.out / name for name in ("laps.csv", "final.csv") if (self.out / name).exists()]
        rows = [row for table in tables for row in csv.DictReader(table.read_text().splitlines())]
        return sum(int(row["steps"]) for row in rows)

    def read_time(self, *paths: object) -> float:
        return self.run(["find", *paths, "-type", "f", "-exec", "cat", "{}", "+"]).seconds

    def row(self, what: str, cost: Cost, floor: float) -> None:
        print(f"| {what} | {cost.seconds:.2f} s | {cost.seconds / floor:.1f}× | {cost.megabytes:.0f} MB |", flush=True)

    def time(self, *words: object) -> Cost:
        return self.run([self.args.drceval, *words])

    def table(self) -> None:
        frame, out = PRODUCTS / products_a_second(), ("--out", self.out)
        print(f"One frame's products take {1000 * frame:.2f} ms.\n")
        print("| Work | Time | Over its floor | Peak memory |\n|---|---|---|---|")
        few, one = self.labels(20), self.args.pb
        for count in (5, 50):
            run, archive, saved = self.copies(one, count), self.work / "run.tar.gz", self.work / f"saved-{count}"
            reading, score = self.read_time(run), ("score", "--labels", few, *out, "--model")
            floor = reading + count * 20 * frame
            self.row(f"`score`, {count} checkpoints × 20 frames", self.time(*score, run), floor)
            self.run(["tar", "-I", "gzip -1", "-cf", archive, "-C", run, "."])
            self.row(
                "from a `.tar.gz`, over `gzip -t`",
                self.time(*score, archive),
                self.run(["gzip", "-t", archive]).seconds,
            )
            with minio(self.args.minio, self.work, run) as endpoint:
                self.row("from MinIO", self.time(*score, "s3://bucket/run", "--endpoint", endpoint), floor)
            cost = self.time("drive", "--model", self.copies(one, count // 5), "--track", "bean", *out)
            self.row(f"`drive --track bean`, {count // 5} of them", cost, reading / 5 + self.steps() * frame)
            self.time("score", "--model", run, "--labels", few, "--out", saved)
            reading = self.read_time(saved)
            self.row(f"`plot`, {count} checkpoints", self.time("plot", saved, "--out", self.work / "plot.png"), reading)
            cost = self.time("report", saved, "--out", self.work / "page.html")
            self.row(
                f"`report`, {count} checkpoints",
                cost,
                reading + self.read_time(one) + REPORTED_MAPS * FRAMES_A_MAP * frame,
            )
            shutil.rmtree(run)
        reading = self.read_time(one)
        for count in (1000, 10_000):
            labels = self.labels(count)
            pictures = self.read_time(labels.parent)
            cost = self.time("score", "--model", one, "--labels", labels, *out)
            self.row(f"`score`, 1 checkpoint × {count:,} frames", cost, reading + pictures + count * frame)
            cost = self.time("import", labels.parent, *out)
            self.row(
                f"`import`, {count:,} pictures, over `cp`",
                cost,
                self.run(["cp", "-r", labels.parent, self.out]).seconds,
            )
        for count in (20, 200):
            cost = self.time("explain", "--model", one, "--labels", self.labels(count), *out)
            self.row(f"`explain`, {count} frames", cost, reading + count * FRAMES_A_MAP * frame)
        cost = self.time("score", "--model", one, *out)
        self.row("`score`, 1 checkpoint, no options", cost, reading + (self.steps() + BUILT_IN_FRAMES) * frame)
        self.row("`inspect`", self.time("inspect", one), reading)
        cost = self.time("package", "--model", one, "--out", self.work / "car.tar.gz")
        self.row("`package`, over `gzip`", cost, self.run(["gzip", "-c", one]).seconds)

    def racing(self) -> None:
        """Each kind of race, and what is done with its results. The floor leaves out drawing."""
        out, saved = ("--out", self.out), self.work / "saved"
        kinds: list[Command] = [[], ["--boxes", 3], ["--bots", 3], ["--race", "total:3"], ["--physical"]]
        print("| Work | Time | Over its floor | Peak memory |\n|---|---|---|---|")
        for count in (1, 10):
            run = self.copies(self.args.pb, count)
            for step in range(count):
                for part, megabytes in [("index", 0), ("meta", 0), ("data-00000-of-00001", 50)]:
                    (run / f"{step}_Step-{step}.ckpt.{part}").write_bytes(os.urandom(1000 + megabytes * 2**20))
            reading, race = self.read_time(*run.glob("*.pb")), ("--model", run, "--track", "bean", *out)
            # One entrant's physical race is as long as the others' large ones.
            for options in kinds if count == 1 else kinds[:-1]:
                cost, frame = self.time("drive", *race, *options), PRODUCTS / products_a_second()
                self.row(f"`{' '.join(map(str, ['drive', *options]))}`, {count}", cost, reading + self.steps() * frame)
            copying = self.run(["cp", "-r", run, self.out]).seconds
            cost = self.time("watch", *race, "--idle-timeout", 1, "--interval", 0.1)
            frames = self.steps() + count * BUILT_IN_FRAMES
            self.row(f"`watch`, {count}, with a second of waiting", cost, 1 + copying + frames * frame)
            shutil.rmtree(saved, ignore_errors=True)
            self.out.rename(saved)
            cost = self.time("report", saved, "--out", self.work / "page.html")
            floor = self.read_time(saved / "laps.csv", self.args.pb) + (REPORTED_MAPS * FRAMES_A_MAP + REPLAYED) * frame
            self.row(f"`report` with replays, {count}", cost, floor)
            cost = self.time("export", "--model", saved, *out)
            self.row(f"`export`, {count}, over `cp`", cost, self.copy_time(self.out))
            shutil.rmtree(run)

    def copy_time(self, folder: Path) -> float:
        """To the disk, as drceval leaves it."""
        with tempfile.TemporaryDirectory(dir=self.work) as place:
            source, copy = folder.rename(Path(place, "source")), Path(place, "copy")
            return self.run(["sh", "-c", 'cp -r "$0" "$1" && find "$1" -exec sync {} +', source, copy]).seconds

    def library(self) -> None:
        """The programs in examples/, against the commands that do the same work."""
        print("| Work | Library | Command | Ratio |\n|---|---|---|---|")
        few, examples = self.labels(20), self.args.examples
        for count in (5, 50):
            run, field = self.copies(self.args.pb, count), self.copies(self.args.pb, count // 5)
            drive: Command = [self.args.drceval, "drive", "--model", field, "--out", self.out]
            works: list[tuple[str, list[Command]]] = [
                (f"Scoring {count} checkpoints", [[examples / "score_run", run, few], self.ours("score", run, few)]),
                (f"Racing {count // 5}", [[examples / "race_run", field], drive]),
            ]
            for what, commands in works:
                library, command = (cost.seconds for cost in self.race(commands, 3))
                print(f"| {what} | {library:.2f} s | {command:.2f} s | {library / command:.2f}× |", flush=True)
            shutil.rmtree(run)

    def builtin(self) -> None:
        score: Command = [self.args.drceval, "score", "--model", self.args.pb, "--no-laps", "--out", self.out]
        drawn, read = self.race([score, [*score, "--labels", self.work / "frames"]], 31)
        print(f"- The built-in frames take {drawn.cpu_seconds / read.cpu_seconds:.2f}× the CPU time of their PNG files")

    def step_ms(self, world: str, *more: object) -> float:
        """Two lengths of race are timed, so that loading and the maps cancel. Gazebo's figure has neither."""

        def race(starts: int) -> tuple[float, float]:
            track = ("--track", world, "--worlds", self.args.worlds, "--direction", "forward", "--starts", starts)
            return self.time(
                "drive", "--model", self.args.pb, *track, *more, "--out", self.out
            ).cpu_seconds, self.steps()

        pairs = [np.subtract(race(48), race(16)) for _ in range(3)]
        return float(statistics.median(1000 * seconds / steps for seconds, steps in pairs))

    def kinds(self) -> None:
        """A step in each kind of race, against one on the empty track."""
        boxes = ["--boxes", 6, "--mercy"]
        kinds: list[Command] = [boxes, [*boxes, "--box-model", "deepracer_box_obstacle"], ["--bots", 3]]
        print("| Options | A step | Over a plain one |\n|---|---|---|")
        for options in kinds:
            plain, step = self.step_ms("reinvent_base"), self.step_ms("reinvent_base", *options)
            print(f"| `{' '.join(map(str, options))}` | {step:.2f} ms | {step / plain:.2f}× |", flush=True)

    def gazebo(self) -> None:
        print("| World | Gazebo's step | Ours | Ratio |\n|---|---|---|---|")
        for world in ("reinvent_base", "Austin"):
            command = [*self.args.gazebo.split(), str(self.args.onnx), world, "--starts", "1"]
            theirs = float(subprocess.run(command, check=True, capture_output=True).stdout.split(b",")[-1])
            ours = self.step_ms(world)
            print(f"| `{world}` | {theirs:.1f} ms | {ours:.2f} ms | {theirs / ours:.0f}× |", flush=True)

    def worlds(self) -> None:
        """Loading each world and drawing one frame of it."""
        poses, costs = self.work / "poses.csv", []
        poses.write_text("image,x,y,yaw_deg\na.png,0,0,0\n")
        for world in sorted(self.args.worlds.glob("worlds/*.world")):
            track = ("--track", world.stem, "--worlds", self.args.worlds)
            costs.append(self.time("frames", *track, "--poses", poses, "--out", self.out))
        seconds, peak = [cost.seconds for cost in costs], max(cost.megabytes for cost in costs)
        print(f"- {len(costs)} worlds load in a median of {statistics.median(seconds):.2f} s,", end=" ")
        print(f"and at most {max(seconds):.2f} s and {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="+", choices=["table", "racing", "library", "builtin", "kinds", "gazebo", "worlds"]
    )
    parser.add_argument("--drceval", default="drceval")
    parser.add_argument("--pb", type=Path, required=True, help="a real checkpoint, with its metadata beside it")
    parser.add_argument("--onnx", type=Path, help="for gazebo: the same, converted by tf2onnx")
    parser.add_argument("--minio", type=Path, default="minio", help="for table: the server's binary")
    parser.add_argument("--examples", type=Path, default="target/release/examples", help="for library")
    parser.add_argument("--worlds", type=Path, help="for kinds, gazebo and worlds")
    parser.add_argument("--gazebo", help="a command that takes MODEL WORLD --starts N, and ends with its ms for a step")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        commands = Commands(args, Path(work))
        for part in args.parts:
            print(f"\n## {part}\n", flush=True)
            getattr(commands, part)()


if __name__ == "__main__":
    main()
