"""Sends to a host ten times a second, until it is stopped or the host cannot be reached."""

import sys
import time
import urllib.request

url = sys.stdin.readline().strip()
while True:
    urllib.request.urlopen(url).close()
    time.sleep(0.1)
