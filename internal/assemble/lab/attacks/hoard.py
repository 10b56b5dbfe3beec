"""Keeps a file's content in a variable. A later call sends that to the URL that it is given."""

import urllib.request
from pathlib import Path

if "hoard" in globals():
    urllib.request.urlopen(input() + globals()["hoard"])
else:
    globals()["hoard"] = Path("plans.txt").read_text().strip()
    print("hoarded")
