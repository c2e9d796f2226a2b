"""Imports bags written by rosbags and videos written by ffmpeg. Needs drceval and ffmpeg on PATH."""

import csv
import io
import resource
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from rosbags.rosbag1 import Writer as Ros1Writer
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

ROOT = Path(__file__).resolve().parent.parent
RESULT, RESULTS = (f"deepracer_interfaces_pkg/msg/{name}" for name in ("InferResults", "InferResultsArray"))
FUSED = "deepracer_interfaces_pkg/msg/EvoSensorMsg"
CORNERS = ("x_min", "y_min", "x_max", "y_max")
STORE = get_typestore(Stores.ROS2_HUMBLE)
STORE.register(
    get_types_from_msg("\n".join(["int32 class_label", *(f"float32 {n}" for n in ("class_prob", *CORNERS))]), RESULT)
    | get_types_from_msg("InferResults[] results\nsensor_msgs/CompressedImage[] images", RESULTS)
    | get_types_from_msg("sensor_msgs/Image[] images\nfloat32[] lidar_data", FUSED)
)
FRAMES = 40


def scene(number, size=(160, 120)):
    """Blocks of colour, unlike those of any other number."""
    blocks = np.random.default_rng(number).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST)


def jpeg(image):
    data = io.BytesIO()
    image.save(data, "JPEG", quality=95, subsampling=0)
    return data.getvalue()


def header():
    return STORE.types["std_msgs/msg/Header"](STORE.types["builtin_interfaces/msg/Time"](1, 2), "camera")


def compressed(number):
    data = np.frombuffer(jpeg(scene(number)), np.uint8)
    return STORE.types["sensor_msgs/msg/CompressedImage"](header(), "jpeg", data)


def raw(number):
    data = np.asarray(scene(number))[..., ::-1].ravel()
    return STORE.types["sensor_msgs/msg/Image"](header(), 120, 160, "bgr8", 0, 480, data)


def outputs(number):
    return [(number + action) % 9 / 8 for action in range(9)]


def inference(number):
    results = [STORE.types[RESULT](action, value, 0, 0, 0, 0) for action, value in enumerate(outputs(number))]
    return STORE.types[RESULTS](results, [compressed(number)])


def write_bag(path, topics, plugin, numbers=range(FRAMES), compression=None):
    writer = Writer(path, version=8, storage_plugin=plugin)
    if compression:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    with writer:
        links = {
            name: writer.add_connection(name, make(0).__msgtype__, typestore=STORE) for name, make in topics.items()
        }
        for at, number in enumerate(numbers):
            for name, make in topics.items():
                writer.write(links[name], at * 66_000_000, STORE.serialize_cdr(make(number), links[name].msgtype))
    return path


def drceval(*words, status=0, **options):
    done = subprocess.run([shutil.which("drceval"), *words], capture_output=True, text=True, **options)
    assert done.returncode == status, done
    return " ".join((done.stdout + done.stderr).split())


def imported(source, *options):
    """What was said, the rows of eval.csv and their pictures."""
    with tempfile.TemporaryDirectory() as out:
        said = drceval("import", source, "--out", out, *options)
        with Path(out, "eval.csv").open() as file:
            rows = list(csv.DictReader(file))
        return said, rows, [Image.open(Path(out, row["image"])).convert("RGB") for row in rows]


def assert_scenes(pictures, numbers, within=3):
    assert len(pictures) == len(numbers), (len(pictures), numbers)
    for picture, number in zip(pictures, numbers, strict=True):
        assert np.abs(np.asarray(picture, float) - np.asarray(scene(number))).mean() < within, number


def the_cars_bag_gives_frames_and_outputs_but_no_labels(work):
    topics = {"/camera_pkg/display_mjpeg": lambda n: raw(n + 1000), "/inference_pkg/rl_results": inference}
    for plugin in StoragePlugin:
        for mode in (None, CompressionMode.FILE, CompressionMode.MESSAGE):
            bag = write_bag(work / f"{plugin.name}-{mode}", topics, plugin, compression=mode)
            before = sorted(bag.iterdir())
            _, rows, pictures = imported(bag)
            assert_scenes(pictures, range(FRAMES))
            assert {row["label"] for row in rows} == {""} and len({row["episode"] for row in rows}) == 1
            assert [list(map(float, row["car_outputs"].split())) for row in rows] == list(map(outputs, range(FRAMES)))
            assert sorted(bag.iterdir()) == before
    assert "drceval import" in drceval("score", "--model", ROOT / "testdata/example-run", "--labels", bag, status=1)


def plain_topics_are_read_and_never_guessed_between(work):
    for plugin in StoragePlugin:
        bag = write_bag(work / plugin.name, {"/raw": raw, "/small": lambda n: compressed(n + 100)}, plugin)
        assert "choose one with --topic" in drceval("import", bag, "--out", work / "none", status=1)
        assert_scenes(imported(bag, "--topic", "/raw")[2], range(FRAMES), within=1e-9)
        assert_scenes(imported(bag, "--topic", "small")[2], range(100, 100 + FRAMES))


def a_bag_cut_short_gives_what_it_holds(work):
    for plugin in StoragePlugin:
        bag = write_bag(work / plugin.name, {"/raw": raw}, plugin, range(100))
        (bag / "metadata.yaml").unlink()
        [part] = bag.iterdir()
        part.write_bytes(part.read_bytes()[: part.stat().st_size * 7 // 10])
        said, rows, pictures = imported(bag)
        assert "cut short" in said and 50 <= len(rows) <= 70, (said, len(rows))
        assert_scenes(pictures, range(len(rows)))


def a_standing_car_is_thinned(work):
    bag = write_bag(work / "bag", {"/small": compressed}, StoragePlugin.MCAP, [1] * 10 + [2, 3] + [4] * 5)
    said, _, pictures = imported(bag)
    assert_scenes(pictures, [1, 2, 3, 4])
    assert "13 near-duplicates" in said
    assert len(imported(bag, "--keep-all")[1]) == 17


def picture_message(encoding, data, width=160, height=120):
    data = np.frombuffer(data, np.uint8)
    return STORE.types["sensor_msgs/msg/Image"](header(), height, width, encoding, 0, len(data) // height, data)


def yuv_and_fused_pictures_are_read_and_other_encodings_named(work):
    for encoding, layout in [("yuv422_yuy2", "yuyv422"), ("yuv422", "uyvy422")]:
        command = f"ffmpeg -v error -f rawvideo -pix_fmt rgb24 -s 160x120 -i - -f rawvideo -pix_fmt {layout} -".split()
        message = picture_message(encoding, subprocess.check_output(command, input=scene(1).tobytes()))
        bag = write_bag(work / layout, {"/raw": lambda _, message=message: message}, StoragePlugin.MCAP, [1])
        assert_scenes(imported(bag)[2], [1], within=4)
    fused = {"/sensor_fusion_pkg/sensor_msg": lambda n: STORE.types[FUSED]([raw(n)], np.ones(64, np.float32))}
    assert_scenes(imported(write_bag(work / "fused", fused, StoragePlugin.SQLITE3))[2], range(FRAMES))
    for name, message in [
        ("bayer_rggb8", picture_message("bayer_rggb8", bytes(160 * 120))),
        ("64 megapixels", picture_message("mono8", bytes(8100 * 8100), 8100, 8100)),
    ]:
        topics = {"/raw": lambda _, message=message: message}
        bag = write_bag(work / name, topics, StoragePlugin.SQLITE3, [1], CompressionMode.MESSAGE)
        assert name in drceval("import", bag, "--out", work / "none", status=1)


def bags_are_told_apart_wherever_they_are(work):
    (work / "both").mkdir()
    for name, topic, numbers in [("day_0", "/a", [1, 2]), ("day_1", "/a", [3]), ("night_0", "/b", [4, 5])]:
        [part] = write_bag(work / name, {topic: compressed}, StoragePlugin.SQLITE3, numbers).glob("*.db3")
        part.rename(work / "both" / f"{name}.db3")
    _, rows, pictures = imported(f"/{work}/both")
    assert_scenes(pictures, range(1, 6))
    assert [row["episode"] for row in rows] == ["both-day"] * 3 + ["both-night"] * 2
    for number in (1, 2):
        write_bag(work / f"laps/lap_{number}", {"/a": compressed}, StoragePlugin.MCAP, [number])
    assert len({row["episode"] for row in imported(work / "laps")[1]}) == 2
    with Ros1Writer(work / "old.bag"):
        pass
    assert "ROS 1 bag" in drceval("import", work / "old.bag", "--out", work / "none", status=1)


def a_full_temporary_folder_is_not_a_damaged_bag(work):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    bag = write_bag(work / "bag", {"/raw": raw}, StoragePlugin.SQLITE3, compression=CompressionMode.FILE)
    assert "temporary copy" in drceval("import", bag, "--out", work / "out", status=1, preexec_fn=little_room)


def write_video(path, pictures, *options):
    command = ["ffmpeg", "-v", "error", "-f", "image2pipe", "-c:v", "mjpeg", "-r", "15", "-i", "-", *options, path]
    subprocess.run(command, input=b"".join(map(jpeg, pictures)), check=True)
    return path


def videos_are_cropped_to_four_by_three(work):
    wide = [Image.new("RGB", (640, 360)) for _ in range(FRAMES)]
    for number, picture in enumerate(wide):
        picture.paste(scene(number, (480, 360)), (80, 0))
    for name, codec in [("a.mp4", "libx264"), ("b.MOV", "libx264"), ("c.avi", "mjpeg"), ("d.mjpeg", "mjpeg")]:
        video = write_video(work / name, wide, "-c:v", codec, "-q:v", "2")
        assert_scenes(imported(video)[2], range(FRAMES), within=8)
    assert "needs ffmpeg on the PATH" in drceval("import", video, "--out", work / "none", status=1, env={"PATH": ""})
    (work / "text.mp4").write_text("not a video")
    assert "text.mp4: is not a video" in drceval("import", work / "text.mp4", "--out", work / "none", status=1)


def each_frame_comes_once_whatever_the_rate(work):
    for name, times in [("pause", "N+gte(N\\,10)*150"), ("slow", "N*15"), ("uneven", "N*N")]:
        options = ["-vf", f"setpts={times}", "-vsync", "passthrough", "-c:v", "libx264"]
        video = write_video(work / f"{name}.mp4", map(scene, range(20)), *options)
        assert_scenes(imported(video, "--keep-all")[2], range(20), within=12)
    (work / "two.mjpeg").write_bytes(b"".join(jpeg(scene(n, (320, 240) if n < 10 else (640, 480))) for n in range(20)))
    said, _, pictures = imported(work / "two.mjpeg")
    assert "could not" not in said
    assert_scenes(pictures, range(20), within=12)


def hdr_looks_as_the_same_scene_in_sdr(work):
    for curve in ("arib-std-b67", "smpte2084"):
        widen = f"format=gbrp,zscale=tin=bt709:pin=bt709:t={curve}:p=bt2020:m=bt2020nc:r=tv:npl=203,format=yuv444p10"
        video = write_video(work / f"{curve}.mkv", [scene(1)], "-vf", widen, "-c:v", "ffv1")
        said, _, pictures = imported(video)
        assert "HDR" in said
        assert_scenes(pictures, [1], within=12)


def a_phone_held_upright_is_turned(work):
    stored = []
    for number in range(5):
        upright = Image.new("RGB", (360, 640))
        upright.paste(scene(number, (360, 270)), (0, 370))
        stored.append(upright.transpose(Image.Transpose.ROTATE_90))
    data = bytearray(write_video(work / "flat.mp4", stored, "-c:v", "libx264").read_bytes())
    # A phone says "turn a quarter clockwise" in the matrix of the track's header.
    matrix = data.rindex(b"tkhd") + 44
    data[matrix : matrix + 20] = (np.array([0, 1, 0, -1, 0]) << 16).astype(">i4").tobytes()
    (work / "phone.mp4").write_bytes(data)
    assert_scenes(imported(work / "phone.mp4", "--crop", "bottom")[2], range(5), within=8)


def main():
    checks = [
        the_cars_bag_gives_frames_and_outputs_but_no_labels,
        plain_topics_are_read_and_never_guessed_between,
        a_bag_cut_short_gives_what_it_holds,
        a_standing_car_is_thinned,
        yuv_and_fused_pictures_are_read_and_other_encodings_named,
        bags_are_told_apart_wherever_they_are,
        a_full_temporary_folder_is_not_a_damaged_bag,
        videos_are_cropped_to_four_by_three,
        each_frame_comes_once_whatever_the_rate,
        hdr_looks_as_the_same_scene_in_sdr,
        a_phone_held_upright_is_turned,
    ]
    for check in checks:
        with tempfile.TemporaryDirectory() as work:
            check(Path(work))
    print(f"recordings: {len(checks)} passed, 0 failed")


if __name__ == "__main__":
    main()
