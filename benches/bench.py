#!/usr/bin/env python3
"""Time drceval beside Python baselines, and measure its memory. Linux only; prints Markdown.

Each figure is for a whole process on all cores, with its outputs written. Rivals take turns, and the median counts.
"""

import argparse
import csv
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE.parent / "testdata/example-run/model_16.onnx"
Command = list[object]


def variant(model: Path, number: int) -> bytes:
    """The same network in a file that differs, by a field that neither format uses."""
    return model.read_bytes() + b"\x7a\x04%04d" % number


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


class Bench:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work, self.out = args, work, work / "out"
        self.run([args.drceval, "frames", "--out", work / "frames"])

    def run(self, command: Command, threads: int | None = None) -> Cost:
        shutil.rmtree(self.out, ignore_errors=True)
        variables = os.environ | ({"RAYON_NUM_THREADS": str(threads)} if threads else {})
        start = time.perf_counter()
        # A child of this process would count this one's memory as its own, so GNU time stands between.
        timed = ["/usr/bin/time", "-f", "%M", "-o", self.work / "peak", *command]
        process = subprocess.Popen(list(map(str, timed)), stdout=subprocess.DEVNULL, env=variables)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {command}")
        seconds = time.perf_counter() - start
        return Cost(seconds, usage.ru_utime + usage.ru_stime, int((self.work / "peak").read_text()) / 1024)

    def race(self, commands: list[Command], rounds: int) -> list[Cost]:
        costs = [[self.run(command) for command in commands] for _ in range(rounds)]
        columns = (zip(*(vars(cost).values() for cost in one), strict=True) for one in zip(*costs, strict=True))
        return [Cost(*map(statistics.median, column)) for column in columns]

    def copies(self, model: Path, count: int) -> Path:
        """A run of files that differ, so that none is served from another's saved outputs."""
        folder = Path(tempfile.mkdtemp(dir=self.work))
        for step in range(count):
            (folder / f"model_{step}{model.suffix}").write_bytes(variant(model, step))
        for metadata in model.parent.glob("model_metadata.json"):
            shutil.copy(metadata, folder)
        os.sync()
        return folder

    def labels(self, count: int) -> Path:
        """As many pictures, no two the same."""
        folder = Path(tempfile.mkdtemp(dir=self.work))
        with (self.work / "frames/eval.csv").open() as file:
            rows = list(csv.DictReader(file))
        picks = [rows[at * 31 % len(rows)] for at in range(count)]
        for at, row in enumerate(picks):
            picture = Image.open(self.work / "frames" / row["image"])
            picture.putpixel((0, 0), (at % 256, at // 256, 0))
            picture.save(folder / f"{at}.png", compress_level=1)
        lines = "".join(f"{at}.png,{row['label']}\n" for at, row in enumerate(picks))
        (folder / "eval.csv").write_text(f"image,label\n{lines}")
        return folder / "eval.csv"

    def ours(self, command: str, model: Path, labels: Path) -> Command:
        return [self.args.drceval, command, "--model", model, "--labels", labels, "--out", self.out]

    def speed(self) -> None:
        print("| Work | Baseline | drceval | Faster by | Peak memory |\n|---|---|---|---|---|")
        for model, count, frames, rounds in [
            *([(self.args.pb, 50, 20, 1)] if importlib.util.find_spec("tensorflow") else []),
            (self.args.onnx, 50, 20, 9),
            (self.args.onnx, 10, 1000, 3),
        ]:
            run, labels = self.copies(model, count), self.labels(frames)
            baseline: Command = [sys.executable, HERE / "baselines.py", "score", run, labels, self.out]
            theirs, ours = self.race([baseline, self.ours("score", run, labels)], rounds)
            print(
                f"| {count} `{model.suffix}` × {frames:,} frames | {theirs.seconds:.2f} s | {ours.seconds:.2f} s "
                f"| {theirs.seconds / ours.seconds:.1f}× | {ours.megabytes:.0f} MB |"
            )
            shutil.rmtree(run)

    def corner(self) -> None:
        """The largest run on the largest set, with a tiny network, so that it is drceval's own work that shows."""
        tiny, angles = HERE.parent / "testdata/reference/exports/plain.onnx", "--steering-angles=20,0,-20"
        labels = self.labels(10_000)
        for count in (50, 500):
            run = self.copies(tiny, 0)
            for step in range(count):
                (run / f"model_{step}.onnx").write_bytes(variant(tiny, step))
            cost = self.run([*self.ours("score", run, labels), angles])
            print(f"- {count} tiny checkpoints × 10,000 frames: {cost.seconds:.1f} s and {cost.megabytes:.0f} MB")
        page = self.work / "report.html"
        subprocess.run([self.args.drceval, "report", self.out, "--out", page], check=True, stdout=subprocess.DEVNULL)
        print(f"- Their report is {page.stat().st_size / 1e6:.1f} MB")

    def memory(self) -> None:
        subprocess.run([sys.executable, HERE / "networks.py", self.work / "deep"], check=True)
        labels = self.labels(100)
        for model, count in [(self.args.pb, 50), (self.work / "deep/model_1.pb", 4)]:
            run = self.copies(model, count)
            peaks = [f"{self.run(self.ours('score', run, labels), threads).megabytes:.0f} MB" for threads in (2, 64)]
            print(f"- {count} checkpoints of {model.stat().st_size / 1e6:.0f} MB, on 2 and 64 threads:", *peaks)

    def extras(self) -> None:
        run, few = self.copies(self.args.pb, 10), self.labels(50)
        stressed, plain, small = self.race(
            [
                [*self.ours("score", run, few), "--stress"],
                self.ours("score", run, self.labels(1000)),
                self.ours("score", run, few),
            ],
            3,
        )
        print(f"- Stress on 50 frames takes {stressed.seconds / plain.seconds:.2f}× the time of 1,000 plain frames")
        print(f"- It takes {stressed.megabytes / small.megabytes:.2f}× the memory of the same 50 without it")

    def watch(self) -> None:
        run = self.copies(EXAMPLE, 0)
        shutil.rmtree(self.out, ignore_errors=True)
        command = [*self.ours("watch", run, self.labels(20)), "--interval", self.args.interval, "--no-laps"]
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)
        assert process.stdout

        def stat() -> tuple[float, float]:
            fields = Path(f"/proc/{process.pid}/stat").read_text().split()
            return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK"), int(fields[23]) * 4096 / 2**20

        def written() -> int:
            return int(Path(f"/proc/{process.pid}/io").read_text().split()[3])

        so_far = 0
        for step in range(1000):
            so_far = written() if step % 4 == 0 else so_far
            (run / f"model_{step}.onnx").write_bytes(variant(EXAMPLE, step))
            if step % 4 == 3:
                next(line for line in process.stdout if line.startswith(f"model_{step}.onnx"))
                for old in range(max(step - 7, 0), step - 3):
                    (run / f"model_{old}.onnx").unlink()
            if step + 1 in (100, 500, 1000):
                time.sleep(1)
                each = (written() - so_far) / 4e6
                print(f"- watch after {step + 1} checkpoints: {stat()[1]:.0f} MB, and {each:.2f} MB written for each")
        before = stat()[0]
        time.sleep(10)
        print(f"- Idle, looking every {self.args.interval} s: {10 * (stat()[0] - before):.1f}% of a core")
        process.terminate()
        process.communicate()

    def train(self) -> None:
        recording = self.args.recording
        ours = [self.args.drceval, "train", "--labels", recording, "--out", self.out, "--learning-rate", 0.001]
        ours += ["--examples", 6000, "--epochs", 3, "--validation-share", 0.01]
        theirs, cost = self.race(
            [[self.args.torch_python, HERE / "baselines.py", "train", recording, 6000, 3], ours], 1
        )
        print(f"- 6,000 examples × 3 epochs: {cost.cpu_seconds:.0f} s of CPU against PyTorch's", end=" ")
        print(f"{theirs.cpu_seconds:.0f} s, which is {cost.cpu_seconds / theirs.cpu_seconds:.2f}×")

    def pooled(self) -> None:
        """One recording, linked under enough names to make 200,000 frames."""
        recording = self.args.recording.resolve()
        links = [self.work / f"person-{at}" for at in range(-(-200_000 // len(recording.read_text().splitlines())))]
        for link in links:
            link.mkdir()
            shutil.copy(recording, link)
            (link / "frames").symlink_to(recording.parent / "frames")
        command = [self.args.drceval, "train", "--labels", *links, "--out", self.out, "--learning-rate", 0.001]
        cost = self.run([*command, "--examples", 2000, "--epochs", 1, "--validation-share", 0.01])
        print(f"- Training from {len(links)} pooled recordings takes {cost.megabytes:.0f} MB")


def main() -> None:
    parts = ["speed", "corner", "memory", "extras", "watch", "train", "pooled"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--drceval", default="drceval")
    parser.add_argument("--pb", type=Path, help="a real checkpoint, with its metadata beside it")
    parser.add_argument("--onnx", type=Path, help="the same, converted by tf2onnx")
    parser.add_argument("--interval", default="0.1", help="for watch")
    parser.add_argument("--recording", type=Path, help="for train: a CarRacing labels.csv")
    parser.add_argument("--torch-python", default=sys.executable, help="for train: a Python that has PyTorch")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(args, Path(work))
        for part in args.parts:
            print(f"\n## {part}\n", flush=True)
            getattr(bench, part)()


if __name__ == "__main__":
    main()
