"""A copy of a workbook in the form that openpyxl reads. It knows no Strict Open XML, and fails on any odd style."""

import shutil
from typing import IO
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile

_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
#: Strict Open XML's namespaces, and the usual ones.
_NAMESPACES = {
    b"http://purl.oclc.org/ooxml/spreadsheetml/main": _MAIN.encode(),
    b"http://purl.oclc.org/ooxml/officeDocument/relationships": (
        b"http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    ),
}
_STYLES = "xl/styles.xml"
_HEAD_BYTES = 2**24  # only a sheet or its strings are longer, and they name their namespaces at the start


def is_strict(workbook: IO[bytes]) -> bool:
    with ZipFile(workbook) as archive, archive.open("_rels/.rels") as relationships:
        return b"purl.oclc.org/ooxml" in relationships.read(_HEAD_BYTES)


def write_plain(workbook: IO[bytes], out: IO[bytes]) -> None:
    with ZipFile(workbook) as archive, ZipFile(out, "w", ZIP_DEFLATED, compresslevel=1) as copy:
        for name in archive.namelist():
            with archive.open(name) as part, copy.open(name, "w", force_zip64=True) as written:
                head = part.read(-1 if name == _STYLES else _HEAD_BYTES)
                for strict, usual in _NAMESPACES.items():
                    head = head.replace(strict, usual)
                written.write(_number_formats(head) if name == _STYLES else head)
                shutil.copyfileobj(part, written)


def _number_formats(styles: bytes) -> bytes:
    """The styles with nothing but their number formats, which tell dates from numbers and 007 from 7."""
    given = ElementTree.fromstring(styles)
    kept = ElementTree.Element("styleSheet", xmlns=_MAIN)
    formats = ElementTree.SubElement(kept, "numFmts")
    for each in given.iterfind("{*}numFmts/{*}numFmt"):
        ElementTree.SubElement(
            formats, "numFmt", numFmtId=each.attrib["numFmtId"], formatCode=each.attrib["formatCode"]
        )
    ElementTree.SubElement(ElementTree.SubElement(kept, "fonts"), "font")
    cell_styles = ElementTree.SubElement(kept, "cellXfs")
    for each in given.iterfind("{*}cellXfs/{*}xf"):
        ElementTree.SubElement(cell_styles, "xf", numFmtId=each.get("numFmtId", "0"))
    return bytes(ElementTree.tostring(kept))
