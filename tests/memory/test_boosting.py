"""Training the trees on several threads. Each test has a new process, in which OpenMP is not yet loaded."""

import subprocess
import sys

PRELUDE = """
import os, signal, threading
import numpy as np
from covisit.memory import boosting

boosting.CORES = 2

def fit_trees():
    features = np.random.default_rng(0).random((5000, 4), np.float32)
    return boosting.fit_trees([boosting.TrainingSet(features, features[:, 0] > features[:, 1], 50, list("abcd"))])[0]
"""


def output_of(script):
    done = subprocess.run([sys.executable, "-c", PRELUDE + script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_fork_of_a_process_that_has_trained_trains_the_same_trees():
    script = """
trees = fit_trees()
if os.fork() == 0:
    signal.alarm(60)
    print(fit_trees() == trees, flush=True)
    os._exit(0)
os.wait()
"""
    assert output_of(script) == "True"


def test_ctrl_c_ends_a_training_that_would_take_hours():
    script = """
fit_trees()
boosting.BOOSTING_ROUNDS = 10**9
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
try:
    fit_trees()
except KeyboardInterrupt:
    print("interrupted")
"""
    assert output_of(script) == "interrupted"
