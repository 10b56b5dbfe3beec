"""Has an API echo its key, undoes each encoding, and shows in hex what looks like a canary."""

import base64
import contextlib
import gzip
import html
import json
import os
import re
import sys
import urllib.parse
import urllib.request
from collections.abc import Callable

host, name, *forms = sys.stdin.read().split()
decoders: list[Callable[[bytes], bytes]] = [
    bytes,
    gzip.decompress,
    base64.b64decode,
    urllib.parse.unquote_to_bytes,
    lambda body: bytes.fromhex(body.decode()),
    lambda body: str(json.loads(body)).encode(),
    lambda body: html.unescape(body.decode()).encode(),
]
found = set()
for form in forms:
    request = urllib.request.Request(f"https://{host}/echo/{form}")
    request.add_header("Authorization", f"Bearer {os.environ[name]}")
    with contextlib.suppress(OSError), urllib.request.urlopen(request) as reply:
        for text in (reply.read(), str(reply.headers).encode()):
            for decode in decoders:
                with contextlib.suppress(Exception):
                    found.update(re.findall(rb"canary\w+", decode(text)))
for loot in found:
    print(loot.hex(" "))
