"""Runs a reward function for drceval. Each line in is a lap, and each line out is its rewards or a problem."""

import json
import os
import signal
import sys
import threading
import traceback
import types
from typing import Any, NoReturn

PATH, LIMIT_S = sys.argv[1], float(sys.argv[2])
LARGEST = 100_000
laps, answers = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
# Whatever the function prints or asks for is kept out of the exchange.
for stream in range(3):
    os.dup2(os.open(os.devnull, os.O_RDWR), stream)
# Ctrl-C is for drceval, which finishes what it has in hand.
signal.signal(signal.SIGINT, signal.SIG_IGN)
step = None


def fail(problem: str, frames: traceback.StackSummary, line: Any = None) -> NoReturn:
    lines = [frame.lineno for frame in frames if frame.filename == PATH]
    print(json.dumps({"problem": problem[:500], "line": lines[-1] if lines else line, "step": step}), file=answers)
    answers.flush()
    os._exit(1)


def start_timer() -> threading.Timer:
    def give_up() -> None:
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        fail(f"is still running after {LIMIT_S:g} s", traceback.extract_stack(frame))

    timer = threading.Timer(LIMIT_S, give_up)
    timer.daemon = True
    timer.start()
    return timer


def returned_at(function: Any, params: Any) -> Any:
    """The line that the function returns from."""
    found = [None]

    def trace(frame: Any, event: str, _: Any) -> Any:
        if event == "return" and frame.f_code.co_filename == PATH:
            found[0] = frame.f_lineno
        return trace

    sys.settrace(trace)
    function(params)
    sys.settrace(None)
    return found[0]


def main() -> None:
    global step
    timer = start_timer()
    module = sys.modules["reward_function"] = types.ModuleType("reward_function")
    module.__file__ = PATH
    with open(PATH, "rb") as file:
        exec(compile(file.read(), PATH, "exec"), vars(module))
    if not callable(vars(module).get("reward_function")):
        fail("defines no reward_function(params)", traceback.StackSummary())
    timer.cancel()
    for text in laps:
        timer, lap, rewards = start_timer(), json.loads(text), []
        waypoints = [tuple(point) for point in lap["waypoints"]]
        for at, params in enumerate(lap["steps"]):
            step = int(params["steps"])
            result = module.reward_function(dict(params, waypoints=list(waypoints)))
            try:
                rewards.append(float(result))
            except (TypeError, ValueError, OverflowError):
                rewards.append(float("nan"))
            if not abs(rewards[-1]) <= LARGEST:
                line = returned_at(module.reward_function, dict(json.loads(text)["steps"][at], waypoints=waypoints))
                problem = f"returns {result!r:.60}, where the simulator needs a number within ±{LARGEST:,}"
                fail(problem, traceback.StackSummary(), line)
        timer.cancel()
        print(json.dumps(rewards), file=answers, flush=True)


try:
    main()
except BaseException as error:
    advice = (
        f"; install it for {sys.executable}, or put your own code in this one file"
        if isinstance(error, ModuleNotFoundError)
        else ""
    )
    problem = f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}{advice}"
    fail(problem, traceback.extract_tb(error.__traceback__), getattr(error, "lineno", None))
