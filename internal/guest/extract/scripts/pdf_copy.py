"""A copy of a PDF with a few objects replaced, from which Poppler reads better text."""

import io
import logging
import re
import shutil
import sys
from typing import Any, BinaryIO

try:
    import pypdf
    from pypdf import generic
except ImportError:
    print("pypdf", file=sys.stderr)
    sys.exit(3)

__all__ = ["Copy", "generic", "open_pdf", "parsed", "stream"]


def open_pdf(path: str) -> Any:
    logging.disable()
    # Given a name, pypdf would hold the whole file in memory.
    return pypdf.PdfReader(open(path, "rb"))


def parsed(source: str) -> Any:
    return generic.read_object(io.BytesIO(source.encode()), None)


def stream(entries: Any, data: bytes) -> Any:
    made = generic.DecodedStreamObject()
    made.update({key: value for key, value in entries.items() if key not in ("/Filter", "/DecodeParms")})
    made.set_data(data)
    return made


class Copy:
    """The changes are appended, as an editor saves them, so the rest need not be parsed."""

    def __init__(self, reader: Any) -> None:
        if reader.is_encrypted:
            plain, writer = io.BytesIO(), pypdf.PdfWriter()
            writer.append_pages_from_reader(reader)
            writer.write(plain)
            reader = pypdf.PdfReader(plain)
        self.reader = reader
        self.changes: dict[tuple[int, int], Any] = {}
        self.size = 1 + max(max(table, default=0) for table in (reader.xref_objStm, *reader.xref.values()))

    def replace(self, reference: Any, new: Any) -> None:
        self.changes[reference.idnum, reference.generation] = new

    def add(self, new: Any) -> Any:
        reference = generic.IndirectObject(self.size, 0, self.reader)
        self.size += 1
        self.replace(reference, new)
        return reference

    def save(self, path: str) -> None:
        if self.changes:
            with open(path, "wb") as out:
                self.write(out)

    def write(self, out: BinaryIO) -> None:
        source = self.reader.stream
        source.seek(0)
        # Places count from the header, whatever a web server has put before it.
        start = max(source.read(1024).find(b"%PDF-"), 0)
        source.seek(max(source.seek(0, io.SEEK_END) - 4096, 0))
        previous = re.findall(rb"startxref\s+(\d+)", source.read())[-1]
        source.seek(0)
        shutil.copyfileobj(source, out)
        table = [b"\nxref\n0 1\n0000000000 65535 f \n"]
        for (number, generation), new in sorted(self.changes.items()):
            table.append(b"%d 1\n%010d %05d n \n" % (number, out.tell() + 1 - start, generation))
            out.write(b"\n%d %d obj\n" % (number, generation))
            new.write_to_stream(out, None)
            out.write(b"\nendobj")
        root, place = self.reader.trailer.raw_get("/Root"), out.tell() + 1 - start
        out.writelines(table)
        out.write(b"trailer\n<< /Size %d /Prev %s " % (self.size, previous))
        out.write(b"/Root %d %d R >>\nstartxref\n%d\n%%%%EOF\n" % (root.idnum, root.generation, place))
