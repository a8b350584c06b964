"""Streams the body of an upload into files in the scratch folder, checking the limits as it arrives."""

from pathlib import Path
from typing import BinaryIO

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from dicom_node.intake.upload_files import UploadedFile
from dicom_node.intake.uploads import BadUpload, UploadLimits
from storage.files.inbox import Inbox, NoRoom

_BATCH_BYTES = 2**20
_NAME_LETTERS = 500


class _BodyWriter:
    """Writes each part of a multipart body to its own file. With no boundary, the body is one file."""

    def __init__(self, folder: Path, boundary: bytes | None) -> None:
        self.parts: list[UploadedFile] = []
        self.ended = boundary is None
        self._folder, self._headers = folder, bytearray()
        self._file: BinaryIO | None = None
        self._parser = None
        if boundary is None:
            self._start_file()
            return
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_value": lambda data, start, end: self._headers.extend(data[start:end]),
                "on_header_end": lambda: self._headers.extend(b"\n"),
                "on_headers_finished": self._start_file,
                "on_part_data": lambda data, start, end: self._append(data[start:end]),
                "on_end": lambda: setattr(self, "ended", True),
            },
        )

    def write(self, data: bytes) -> None:
        self._parser.write(data) if self._parser else self._append(data)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _start_file(self) -> None:
        self.close()
        number = len(self.parts) + 1
        names = (parse_options_header(line)[1].get(b"filename") for line in bytes(self._headers).splitlines())
        # Browsers write a quotation mark in a name as %22.
        name = next(filter(None, names), b"").decode(errors="replace").replace("%22", '"')[-_NAME_LETTERS:]
        made_up = f"part {number}" if self._parser else "the file"
        self._headers.clear()
        self.parts.append(UploadedFile(name or made_up, self._folder / str(number), is_named=bool(name)))
        self._file = self.parts[-1].path.open("wb")

    def _append(self, data: bytes) -> None:
        assert self._file is not None
        self._file.write(data)


async def save_body(request: Request, folder: Path, inbox: Inbox, limits: UploadLimits) -> list[UploadedFile]:
    """Write the request's files into `folder`. Raises `BadUpload` or `NoRoom`."""
    limits.check(int(request.headers.get("content-length", 0)), 0)
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind.lower().startswith(b"multipart/") and not options.get(b"boundary"):
        raise BadUpload("the Content-Type names no boundary")
    size, batch = 0, bytearray()

    def flush() -> None:
        if not inbox.has_room(len(batch)):
            raise NoRoom("the disk is too full for this upload")
        writer.write(bytes(batch))
        batch.clear()
        limits.check(size, len(writer.parts))

    try:
        writer = _BodyWriter(folder, options.get(b"boundary"))
        try:
            async for chunk in request.stream():
                size += len(chunk)
                batch += chunk
                if len(batch) >= _BATCH_BYTES:
                    await run_in_threadpool(flush)
            await run_in_threadpool(flush)
        finally:
            writer.close()
    except FormParserError as error:
        raise BadUpload("the body is not valid multipart, or not with the boundary given") from error
    if not writer.ended:
        raise BadUpload("the body ends before its last boundary")
    return writer.parts
