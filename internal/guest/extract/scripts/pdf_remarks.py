"""Prints, as JSON, the form values and comments on each page of the PDF named by the argument."""

import json
import logging
import subprocess
import sys
from typing import Any

try:
    import pypdf
except ImportError:
    print("pypdf", file=sys.stderr)
    sys.exit(3)

RADIO, PUSH_BUTTON, PASSWORD = 1 << 15, 1 << 16, 1 << 13
HIDDEN = 2
MARKUP = {
    "/StrikeOut": "struck out",
    "/Highlight": "highlighted",
    "/Underline": "underlined",
    "/Squiggly": "underlined",
    "/Redact": "to be redacted",
}
# Each look-up of the words under a mark starts a process.
MAX_LOOKUPS = 40


def line(value: Any) -> str:
    if hasattr(value, "get_data"):
        value = pypdf.generic.create_string_object(value.get_data())
    return " ".join(str(value).split())


def lineage(field: Any) -> list[Any]:
    """Returns a field and those that it inherits from. They may form a circle."""
    fields = [field]
    while "/Parent" in fields[-1] and len(fields) < 32:
        fields.append(fields[-1]["/Parent"])
    return fields


def form_field(widget: Any) -> str:
    fields = lineage(widget)

    def get(key: str, usual: Any = "") -> Any:
        return next(
            (f[key] for f in fields if key in f and not isinstance(f[key], pypdf.generic.NullObject)), usual
        )

    name = line(get("/TU") or ".".join(str(f["/T"]) for f in reversed(fields) if "/T" in f))
    kind, flags, value = get("/FT"), int(get("/Ff", 0)), get("/V")
    if kind == "/Btn":
        if flags & PUSH_BUTTON:
            return ""
        looks = widget["/AP"].get("/N", {}).get_object() if "/AP" in widget and "/N" in widget["/AP"] else {}
        states = [] if hasattr(looks, "get_data") else [s for s in looks if s != "/Off"]
        shown = str(widget["/AS"] if "/AS" in widget else value)
        on = shown not in ("", "/Off") and (not states or shown in states)
        choice = states[0][1:] if states and states[0] not in ("/Yes", "/On", "/1") else ""
        if choice.isdigit() and int(choice) < len(get("/Opt", [])):
            choice = line(get("/Opt")[int(choice)])
        mark = "x" if on else " "
        return (f"({mark}) " if flags & RADIO else f"[{mark}] ") + name + (f": {choice}" if choice else "")
    if kind == "/Sig":
        return f"{name}: [{'signed, which is not checked here' if value else 'not signed'}]"
    if kind == "/Ch":
        options = [option.get_object() for option in get("/Opt", [])]
        labels = {
            str(option[0]): option[1] for option in options if isinstance(option, list) and len(option) == 2
        }
        chosen = ", ".join(
            line(labels.get(str(v), v)) for v in (value if isinstance(value, list) else [value])
        )
        return f"{name}: [selected: {chosen or 'nothing'}]"
    if flags & PASSWORD:
        return f"{name}: [password field]"
    return f"{name}: [field: {line(value)}]" if line(value) else f"{name}: [empty field]"


class Remarks:
    def __init__(self, path: str) -> None:
        self.path, self.lookups = path, 0

    def words_under(self, number: int, page: Any, mark: Any) -> str:
        corners = [float(n) for n in mark["/QuadPoints"]] if "/QuadPoints" in mark else []
        boxes = [corners[i : i + 8] for i in range(0, len(corners) - 7, 8)] or [
            [float(n) for n in mark["/Rect"]]
        ]
        self.lookups += len(boxes)
        if self.lookups > MAX_LOOKUPS or page.rotation % 360:
            return "some words on this page"
        words = []
        for box in boxes:
            xs, ys = box[0::2], box[1::2]
            # In tenths of a point, and a little inside, to miss the neighbouring letters.
            area = {"-x": min(xs) - float(page.mediabox.left) + 1, "-y": float(page.mediabox.top) - max(ys)}
            area |= {"-W": max(xs) - min(xs) - 2, "-H": max(ys) - min(ys)}
            options = [word for key, n in area.items() for word in (key, str(max(round(10 * n), 1)))]
            command = [
                "/usr/bin/pdftotext",
                "-r",
                "720",
                "-f",
                str(number),
                "-l",
                str(number),
                *options,
                self.path,
                "-",
            ]
            words.append(
                subprocess.run(command, capture_output=True, check=False).stdout.decode(errors="replace")
            )
        return line(" ".join(words)) or "some words on this page"

    def of(self, number: int, page: Any, note: Any) -> str:
        kind = note.get("/Subtype")
        if int(note["/F"] if "/F" in note else 0) & HIDDEN or kind in ("/Link", "/Popup", "/FreeText"):
            return ""
        if kind == "/Widget":
            return form_field(note)
        said = line(note["/Contents"]) if "/Contents" in note else ""
        if kind in MARKUP:
            return f"[{MARKUP[kind]}: {self.words_under(number, page, note)}" + (
                f"; comment: {said}]" if said else "]"
            )
        label = {"/Caret": "inserted", "/FileAttachment": "attached file left out", "/Stamp": "stamp"}.get(
            kind
        )
        if kind == "/Stamp" and "/Name" in note:
            said = said or note["/Name"][1:]
        return f"[{label or 'comment'}: {said}]" if said else f"[{label}]" if label else ""


def main() -> None:
    logging.disable()
    remarks, pages = Remarks(sys.argv[1]), {}
    for number, page in enumerate(pypdf.PdfReader(sys.argv[1]).pages, 1):
        lines = []
        for note in page["/Annots"] if "/Annots" in page and isinstance(page["/Annots"], list) else []:
            try:
                lines.append(remarks.of(number, page, note.get_object()))
            except (AttributeError, LookupError, TypeError, ValueError):
                lines.append("[a damaged form field or comment is left out]")
        if any(lines):
            pages[number] = "\nForm fields and comments on this page:\n" + "".join(
                text + "\n" for text in lines if text
            )
    json.dump(pages, sys.stdout)


main()
