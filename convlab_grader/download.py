"""List every file of a download, which is a folder or a zip, and of the zips inside it."""

import lzma
import re
import shutil
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count, takewhile
from pathlib import Path

from convlab_grader.contents import File, Place
from convlab_grader.source import is_clutter

LARGEST_ZIP_MB = 4000
MOST_FILES_IN_ZIP = 50_000
DEEPEST_ZIP = 3
BAD_ZIP = zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError

Members = list[tuple[Place, zipfile.ZipInfo]]


class Refused(ValueError):
    """A zip that is not unpacked. The message goes on from its name."""


def list_download(download: Path, scratch: Path) -> list[File]:
    """List a download. Zips are unpacked into `scratch`, by number, whatever the names in them."""
    unpacker = _Unpacker(scratch)
    try:
        found = list(_walk(download, ())) if download.is_dir() else unpacker.unpack(download, ())
    except Refused as cause:
        raise ValueError(f"{download} {cause}.") from None
    return sorted(unpacker.with_inner_files(found), key=lambda entry: entry.place)


def _walk(folder: Path, above: Place) -> Iterator[File]:
    for path in sorted(folder.iterdir()):
        place = (*above, _compose_accents(path.name))
        if is_clutter(path.name):
            continue
        if path.is_file():
            yield File(place, path)
            continue
        yield File((*place, ""), path)
        if path.is_symlink():
            yield File((*place, path.name), path, "is a link, which is not followed")
            continue
        try:
            yield from _walk(path, place)
        except OSError as error:
            yield File((*place, path.name), path, f"cannot be read: {error.strerror}")


def _compose_accents(name: str) -> str:
    """Join accents to their letters, since macOS writes ë as e and two dots."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


class _Unpacker:
    """Unpacks zips, within limits that hold for all the zips of a download together."""

    def __init__(self, scratch: Path) -> None:
        self._paths = (scratch / str(number) for number in count())
        self._bytes_left, self._files_left = LARGEST_ZIP_MB * 2**20, MOST_FILES_IN_ZIP

    def with_inner_files(self, found: list[File]) -> Iterator[File]:
        """Unpack the smallest zip first, so that a limit refuses the large one and no other."""
        zips: list[File] = []
        share_of_limits = cache(_share_of_limits)
        while found or zips:
            for entry in found:
                if entry.cause or not _is_zip(entry.place[-1]):
                    yield entry
                else:
                    zips.append(entry)
            zips.sort(key=share_of_limits)
            found = self._inner_files(zips.pop(0)) if zips else []

    def _inner_files(self, entry: File) -> list[File]:
        try:
            if sum(map(_is_zip, entry.place)) > DEEPEST_ZIP:
                raise Refused("is a zip inside too many others")
            inner = self.unpack(entry.path, entry.place)
            if not any(each.place[-1] for each in inner):
                raise Refused("is an empty zip")
        except (Refused, OSError) as cause:
            return [replace(entry, cause=str(cause))]
        return inner

    def unpack(self, archive: Path, above: Place) -> list[File]:
        with _open_zip(archive) as opened:
            members = _members(opened)
            if _size(members) > self._bytes_left:
                raise Refused(f"is refused: it unpacks to more than {LARGEST_ZIP_MB} MB")
            if len(members) > self._files_left:
                raise Refused(f"is refused: it holds more than {MOST_FILES_IN_ZIP} files")
            self._bytes_left -= _size(members)
            self._files_left -= len(members)
            return [self._extract(opened, member, (*above, *place)) for place, member in members]

    def _extract(self, opened: zipfile.ZipFile, member: zipfile.ZipInfo, place: Place) -> File:
        path = next(self._paths)
        if not place[-1]:
            return File(place, path)
        try:
            with opened.open(member) as packed, path.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        except BAD_ZIP as error:
            cause = "it has a password" if member.flag_bits & 1 else error
            return File(place, path, f"cannot be unpacked: {cause}")
        return File(place, path)


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _open_zip(archive: Path) -> zipfile.ZipFile:
    try:
        try:
            return zipfile.ZipFile(archive, metadata_encoding="utf-8")
        except UnicodeDecodeError:  # what Windows writes in western Europe and the Americas
            return zipfile.ZipFile(archive, metadata_encoding="cp850")
    except (*BAD_ZIP, UnicodeDecodeError) as error:
        raise Refused(f"is neither a folder nor a readable zip: {error}") from None


def _members(opened: zipfile.ZipFile) -> Members:
    """List a zip. Of clutter only its folder is kept, which may be all that shows a student."""
    files, folders = [], {}
    for member in opened.infolist():
        name = _compose_accents(member.filename).replace("\\", "/")
        if re.match("/|[A-Za-z]:/", name) or ".." in name.split("/"):
            raise Refused(f"is refused: {name!r} leads out of its folder")
        parts = [part for part in name.split("/") if part not in ("", ".")]
        kept = list(takewhile(lambda part: not is_clutter(part), parts))
        if kept and (kept != parts or name.endswith("/")):
            folders[*kept, ""] = member
        elif kept:
            files.append((tuple(kept), member))
    return [*files, *folders.items()]


def _size(members: Members) -> int:
    return sum(member.file_size for place, member in members if place[-1])  # zipfile gives no more


def _share_of_limits(entry: File) -> float:
    with suppress(Refused, OSError), _open_zip(entry.path) as opened:
        members = _members(opened)
        return max(_size(members) / 2**20 / LARGEST_ZIP_MB, len(members) / MOST_FILES_IN_ZIP)
    return 0
