"""Reading a song from a zip, whatever size the zip claims for it."""

import bz2
import lzma
import struct
import zlib
from zipfile import ZIP_BZIP2, ZIP_LZMA, BadZipFile, ZipFile, ZipInfo

from music_transformer.config import require
from music_transformer.midi.events import MAX_BYTES

# What `zipfile` raises for a file that is damaged, locked, or packed in a way that it lacks.
ZIP_ERRORS = BadZipFile, zlib.error, lzma.LZMAError, RuntimeError, EOFError, ValueError, OSError


def read_member(archive: ZipFile, name: str) -> bytes:
    """A member's bytes. No more than a song may have are ever unpacked."""
    member = archive.getinfo(name)
    require(member.file_size <= MAX_BYTES, f"too large: the limit is {MAX_BYTES >> 20} MB")
    if member.compress_type not in (ZIP_BZIP2, ZIP_LZMA):
        with archive.open(member) as stream:
            return stream.read(member.file_size + 1)

    # For these two methods `zipfile` unpacks all that it reads, be it gigabytes.
    packed = _packed_bytes(archive, member)
    if member.compress_type == ZIP_BZIP2:
        data = bz2.BZ2Decompressor().decompress(packed, member.file_size)
    else:  # as an .lzma file: five bytes of settings, the size, and the stream
        alone = packed[4:9] + struct.pack("<q", -1) + packed[9:]
        data = lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(alone, member.file_size)
    if zlib.crc32(data) != member.CRC:
        raise BadZipFile(f"Bad CRC-32 for file {name!r}")
    return data


def _packed_bytes(archive: ZipFile, member: ZipInfo) -> bytes:
    """A member as it lies in the zip, read by describing it as one that is not compressed."""
    stored = ZipInfo(member.orig_filename)
    stored.header_offset, stored.flag_bits = member.header_offset, member.flag_bits
    stored.file_size = stored.compress_size = member.compress_size
    with archive.open(stored) as stream:
        return stream.read(2 * MAX_BYTES)


def zip_fault(error: Exception) -> str:
    return "it needs a password" if "encrypted" in str(error) else f"damaged zip: {error}"
