"""Copies the PDF named first to the second name, with each right-to-left ligature spelled backwards.

One glyph can stand for several letters, as lam and alef do. Poppler sets them out from
left to right, and so has them swapped once it has turned the line. No copy is made of
a file that has none.
"""

import contextlib
import io
import re
import sys
from collections.abc import Iterator
from typing import Any

from pdf_copy import Copy, generic, open_pdf, stream

LETTERS = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
RIGHT_TO_LEFT = re.compile(f"[{LETTERS}]")
# Numbers and Latin words keep their own order.
PIECE = re.compile(f"[^\\W{LETTERS}]+(?:[ .,:/-][^\\W{LETTERS}]+)*|.", re.DOTALL)
# No font joins alef to a lam after it, so such a glyph is spelled as it is drawn already.
AS_DRAWN = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
HEX = rb"<([0-9A-Fa-f\s]*)>"
MAX_RANGE = 256


def backwards(text: str) -> str:
    return "".join(reversed(PIECE.findall(text))) if RIGHT_TO_LEFT.search(text) else text


def glyph_backwards(match: re.Match[bytes]) -> bytes:
    with contextlib.suppress(ValueError):
        text = bytes.fromhex(match[1].decode()).decode("utf-16-be")
        if backwards(text) != text and not AS_DRAWN.fullmatch(text):
            return b"<%s>" % backwards(text).encode("utf-16-be").hex().encode()
    return match[0]


def spelled_out(match: re.Match[bytes]) -> bytes:
    """A range counts up in its last letter, which is about to be the first."""
    low, high, first = (b"".join((group or b"").split()) for group in match.groups())
    if len(first) < len("06440627") or not first.startswith((b"05", b"06")):
        return match[0]
    count = min(int(high, 16) - int(low, 16) + 1, MAX_RANGE)
    each = b"".join(b"<%0*x>" % (len(first), int(first, 16) + i) for i in range(count))
    return b"<%s> <%s> [%s]" % (low, high, each)


def in_map(data: bytes) -> bytes:
    entry = re.compile(HEX + rb"\s*" + HEX + rb"\s*(?:" + HEX + rb"|\[[^\]]*\])")
    data = re.sub(rb"(?s)beginbfrange.*?endbfrange", lambda ranges: entry.sub(spelled_out, ranges[0]), data)
    return re.sub(HEX, glyph_backwards, data)


def in_drawing(data: bytes) -> bytes:
    """A drawing can also say for itself what some of its glyphs stand for."""
    pieces, source, copied = [], io.BytesIO(data), 0
    for match in re.finditer(rb"/ActualText\s*(?=[<(])", data):
        source.seek(match.end())
        text = generic.read_object(source, None)
        if isinstance(text, str) and backwards(text) != text and match.end() > copied:
            turned = backwards(text.removeprefix("\ufeff")).encode("utf-16-be").hex().encode()
            pieces += [data[copied : match.end()], b"<feff%s>" % turned]
            copied = source.tell()
    return b"".join([*pieces, data[copied:]])


def entry(holder: Any, key: str) -> Any:
    found = holder[key] if key in holder else None
    return found if isinstance(found, (dict, list)) else {}


def streams(holder: Any, seen: set[int]) -> Iterator[tuple[Any, Any]]:
    """Yield the maps and drawings that a page or a drawing uses, each with the way to mend it."""
    resources = entry(holder, "/Resources")
    for font in entry(resources, "/Font").values():
        if isinstance(font := font.get_object(), generic.DictionaryObject) and "/ToUnicode" in font:
            yield font.raw_get("/ToUnicode"), in_map
    for reference in entry(resources, "/XObject").values():
        if isinstance(reference, generic.IndirectObject) and reference.idnum not in seen:
            seen.add(reference.idnum)
            if isinstance(drawing := reference.get_object(), dict) and drawing.get("/Subtype") == "/Form":
                yield reference, in_drawing
                yield from streams(drawing, seen)
            else:  # a picture, which pypdf would keep
                reference.pdf.resolved_objects.pop((reference.generation, reference.idnum), None)
    if "/Contents" in holder:
        contents = holder["/Contents"]
        parts = contents if isinstance(contents, list) else [holder.raw_get("/Contents")]
        yield from ((part, in_drawing) for part in parts)


def main() -> None:
    copy = Copy(open_pdf(sys.argv[1]))
    seen: set[int] = set()
    mended: set[int] = set()
    for page in copy.reader.pages:
        for reference, mend in streams(page, seen):
            old = reference.get_object()
            if hasattr(old, "get_data") and reference.idnum not in mended:
                mended.add(reference.idnum)
                if (data := mend(old.get_data())) != old.get_data():
                    copy.replace(reference, stream(old, data))
                old.decoded_self = None
    copy.save(sys.argv[2])


main()
