"""DeepRacer's largest network at its real width, with random weights, as a frozen graph."""

import json
from pathlib import Path

import numpy as np


def write_deep_stereo(folder: Path) -> None:
    """Writes model_1.pb, of about 230 MB, and its metadata."""
    import tensorflow as tf

    rng = np.random.default_rng(0)

    def weights(*shape: int) -> "tf.Tensor":
        return tf.constant(rng.standard_normal(shape, np.float32) * np.float32(np.sqrt(2 / np.prod(shape[:-1]))))

    with tf.Graph().as_default() as graph:
        name = "main_level/agent/main/online/network_0/STEREO_CAMERAS/STEREO_CAMERAS"
        x = tf.compat.v1.placeholder(tf.float32, [None, 120, 160, 2], name) / 255.0
        for channels, stride in [(32, 1), (64, 2), (64, 1), (128, 2), (128, 1)]:
            x = tf.nn.conv2d(x, weights(3, 3, x.shape[-1], channels), stride, "VALID")
            x = tf.nn.relu(tf.nn.bias_add(x, tf.constant(np.zeros(channels, np.float32))))
        x = tf.reshape(x, [-1, int(np.prod(x.shape[1:]))])
        x = tf.nn.relu(tf.matmul(x, weights(x.shape[-1], 512)))
        tf.nn.softmax(tf.matmul(x, weights(512, 3)), name="main_level/agent/main/online/network_1/ppo_head_0/policy")
    folder.mkdir()
    (folder / "model_1.pb").write_bytes(graph.as_graph_def().SerializeToString())
    actions = [{"steering_angle": angle, "speed": 1} for angle in (-20, 0, 20)]
    (folder / "model_metadata.json").write_text(json.dumps({"action_space": actions, "sensor": ["STEREO_CAMERAS"]}))


if __name__ == "__main__":
    import sys

    write_deep_stereo(Path(sys.argv[1]))
