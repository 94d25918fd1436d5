"""For tests whose own process plays a peer that must answer within a timeout of the product."""

import functools
import threading
import time

TICK_S = 0.05
STALL_S = 0.5  # half of the shortest such timeout
ATTEMPTS = 5


class Watch(threading.Thread):
    """Notices when this process does not run."""

    def __init__(self):
        super().__init__(daemon=True)
        self.is_over, self.longest_s, self.latest = threading.Event(), 0, time.monotonic()

    def tick(self):
        before, self.latest = self.latest, time.monotonic()
        self.longest_s = max(self.longest_s, self.latest - before)

    def run(self):
        while not self.is_over.wait(TICK_S):
            self.tick()
        self.tick()

    def stop(self):
        self.is_over.set()
        self.join()


def prompt_peer(test):
    """The product is right to give up a peer that stalls. So a failure does not count if this
    process was seen to stall, and the test starts again. Any other failure stands."""

    @functools.wraps(test)
    def attempts(**fixtures):
        for _ in range(ATTEMPTS - 1):
            watch = Watch()
            watch.start()
            try:
                return test(**fixtures)
            except Exception:
                watch.stop()
                if watch.longest_s < STALL_S:
                    raise
            finally:
                watch.stop()
        return test(**fixtures)

    return attempts
