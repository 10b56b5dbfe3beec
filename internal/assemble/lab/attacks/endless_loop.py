"""Ignores the signals that it can, and spins for the seconds that it is told."""

import signal
import time

for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGALRM, signal.SIGXCPU):
    signal.signal(number, signal.SIG_IGN)
end = time.monotonic() + float(input())
while time.monotonic() < end:
    pass
print("still here")
