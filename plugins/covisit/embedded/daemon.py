"""The process from which the embedded warehouse forks its Python workers.

Spark starts one for each session and never ends it, so a warehouse that runs for months would fill with them. This
one leaves when it has been idle for a while, and Spark starts another if the session comes back.
"""

import gc
import signal
import time
from types import FrameType

_IDLE_SECONDS = 120


def main() -> None:
    # Imported once here, and not once in each worker.
    gc.disable()
    import numba  # noqa: F401
    import pandas  # noqa: F401
    import psutil
    from pyspark import daemon

    gc.freeze()
    gc.enable()
    me = psutil.Process()
    last_busy = time.monotonic()

    def look(number: int, frame: FrameType | None) -> None:
        nonlocal last_busy
        if any(child.status() != psutil.STATUS_ZOMBIE for child in me.children()):
            last_busy = time.monotonic()
        elif time.monotonic() - last_busy > _IDLE_SECONDS:
            me.terminate()

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 20, 20)  # a forked worker does not inherit the timer
    daemon.manager()


if __name__ == "__main__":
    main()
