"""From a file's bytes to its XML."""

import codecs
import io
import re
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring
from zipfile import ZipFile

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.events import MAX_BYTES
from music_transformer.midi.zips import ZIP_ERRORS, read_member, zip_fault

_UNPLAYABLE = "not MusicXML that can be played"
_CONTAINER = "META-INF/container.xml"
_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding=[\"']([\w.-]+)")
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")  # pasted lyrics can have them


def parse_document(data: bytes) -> Element:
    """The root of a score whose parts hold their measures."""
    require(len(data) <= MAX_BYTES, f"too large: the limit is {MAX_BYTES >> 20} MB of MusicXML")
    root = _parse(_unzip(data) if data.startswith(b"PK") else data)
    if root.tag == "score-timewise":
        return _partwise(root)
    require(root.tag == "score-partwise", f"{_UNPLAYABLE}: <{root.tag[:50]}> is not a score")
    return root


def _unzip(data: bytes) -> bytes:
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            return read_member(archive, _score_name(archive))
    except ZIP_ERRORS as error:
        raise MusicTransformerError(zip_fault(error)) from error


def _score_name(archive: ZipFile) -> str:
    """The member that the zip's container names, or else its first score."""
    names = archive.namelist()
    if _CONTAINER in names:
        for entry in _parse(read_member(archive, _CONTAINER)).iterfind(".//{*}rootfile"):
            if entry.get("full-path") in names:
                return entry.attrib["full-path"]
    for name in names:
        is_score = name.lower().endswith((".xml", ".musicxml"))
        if is_score and not name.startswith(("META-INF/", "__MACOSX/")):
            return name
    raise MusicTransformerError(f"{_UNPLAYABLE}: the zip holds no score")


def _parse(data: bytes) -> Element:
    text = _CONTROL_CHARACTERS.sub("", _decode(data)).lstrip("\ufeff \t\r\n")
    # Either declaration lets a small file expand to any size, and no score editor writes one.
    declares = "<!ENTITY" in text or "<!ATTLIST" in text
    require(not declares, f"{_UNPLAYABLE}: it declares XML entities or attributes of its own")
    try:
        return fromstring(text)
    except ParseError as error:
        raise MusicTransformerError(f"{_UNPLAYABLE}: {error}") from error


def _decode(data: bytes) -> str:
    """The XML parser knows too few encodings: Shift JIS, for one, is missing."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    declared = _ENCODING.match(data)
    encoding = declared[1].decode() if declared else "utf-8"
    if encoding.lower().startswith("utf"):  # a declaration that reads as ASCII is not in UTF-16
        encoding = "utf-8"
    try:
        return data.decode(encoding, "replace")
    except LookupError as error:
        raise MusicTransformerError(f"{_UNPLAYABLE}: {error}") from error


def _partwise(timewise: Element) -> Element:
    """A timewise score nests parts in measures. This turns it inside out."""
    root = Element("score-partwise")
    root.extend(timewise.findall("part-list"))
    parts: dict[str, Element] = {}
    for content in timewise.iterfind("measure/part"):
        name = content.get("id", "")
        if name not in parts:
            parts[name] = SubElement(root, "part", id=name)
        SubElement(parts[name], "measure").extend(content)
    return root
