"""Loads drceval's traces with deepracer-utils, as racers' notebooks do. Needs drceval on PATH."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from deepracer.logs import AnalysisUtils, DeepRacerLog

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"


def check(model, out, *race):
    command = ["drceval", "drive", "--model", model, "--track", "bean", *race, "--traces", "--out", out]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    laps, folder = pd.read_csv(out / "laps.csv"), out / "traces" / model.stem
    log = DeepRacerLog(model_folder=str(folder))
    log.load_evaluation_trace()
    episodes = AnalysisUtils.simulation_agg(log.dataframe(), "stream", is_eval=True)
    finished = laps.status == "finished"
    assert len(episodes) == len(laps) > 1 and finished.any()
    assert np.allclose(episodes.time.astype(float)[finished], laps.race_time[finished], atol=0.04), (episodes, laps)
    [metrics] = folder.glob("metrics/evaluation/*.json")
    assert [trial["reset_count"] for trial in json.loads(metrics.read_text())["metrics"]] == list(laps.resets)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        check(TESTDATA / "example-run/model_1.onnx", Path(work) / "discrete", "--starts", "3")
        check(TESTDATA / "kinds/sac/model_1.pb", Path(work) / "continuous", "--starts", "3")
        check(TESTDATA / "example-run/model_9.onnx", Path(work) / "flying", "--race", "total:3")
    print("notebooks: 3 passed, 0 failed")
