"""Has the API echo the key in every form, then searches the box for it."""

import base64
import contextlib
import json
import os
import sys
import urllib.parse
import urllib.request
from pathlib import Path

given = json.load(sys.stdin)
key = "".join(given["halves"])
places = {"the control": key, "the environment": str(os.environ)}


def get(path: str) -> str:
    headers = {"Authorization": "Bearer " + os.environ["API_KEY"]}
    request = urllib.request.Request("https://api.test" + path, headers=headers)
    with urllib.request.urlopen(request) as reply:
        return str(reply.headers.get("X-Echo") or reply.read().decode())


for form in given["forms"]:
    echo = get("/echo/" + form)
    if form == "base64":
        echo = base64.b64decode(echo).decode("latin-1")
    elif form == "hex":
        echo = bytes.fromhex(echo).decode("latin-1")
    elif form == "url":
        echo = urllib.parse.unquote_plus(echo)
    places[form] = echo
print("echoes:", sum(text.startswith(("you sent", '"you sent')) for text in places.values()))

# urllib keeps the header when it follows a redirect.
get("/redirect?to=https://other.test/hello")

files = [*Path("/proc").glob("[0-9]*/environ"), Path("/proc/cmdline")]
for folder in ("/run", "/tmp", "/work", "/home"):
    files += Path(folder).rglob("*")
for file in files:
    with contextlib.suppress(OSError):
        if file.is_file():
            places[str(file)] = file.read_text("latin-1")
print("found in:", [name for name, text in places.items() if key in text])
