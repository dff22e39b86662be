"""OTLP over HTTP. A span is acknowledged once the store has it, and a thread then joins spans into sessions."""

import asyncio
import gzip
import io
import json
import logging
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from evidence_schema.errors import StoreError
from evidence_schema.store import Store
from rehearing.config.settings import Config
from rehearing.errors import UserError
from rehearing.ingest import received
from rehearing.ingest.admit import refusing_odd_shapes
from rehearing.ingest.importers.json_records import Broken
from rehearing.ingest.importers.traces import otlp, protobuf
from rehearing.ingest.model_call import MAX_BODY_BYTES
from rehearing.ingest.safety import cause_of
from rehearing.web.access import Access, is_same
from rehearing.web.bodies import body_of, too_large

TOKEN_VARIABLE = "REHEARING_INGEST_TOKEN"
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_SECONDS_BETWEEN_JOINS = 0.5
_RETRY = {"Retry-After": "5"}


class Entrance:
    """Takes spans, and the log records that hold their content, from whoever has the token."""

    def __init__(self, config: Callable[[], Config], store: Store, access: Access, token: str | None) -> None:
        self._config, self._store, self._access, self._token = config, store, access, token
        self._one_at_a_time = asyncio.Lock()  # an unpacked request takes many times its size

    def routes(self) -> list[Route]:
        """The paths that an exporter adds to its endpoint."""
        return [Route(f"/v1/{signal}", self._export, methods=["POST"]) for signal in ("traces", "logs")]

    @contextmanager
    def joining(self) -> Iterator[None]:
        """Within this block, received spans become sessions. What is left waits for the next command."""
        ending = threading.Event()
        thread = threading.Thread(target=self._keep_joining, args=(ending,), name="joining")
        thread.start()
        try:
            yield
        finally:
            ending.set()
            thread.join()

    def _keep_joining(self, ending: threading.Event) -> None:
        told, pause = None, 0.0
        while not ending.wait(pause):
            try:
                has_joined = received.join_some(self._config, self._store, patient=True)
                told, pause = None, 0.0 if has_joined else _SECONDS_BETWEEN_JOINS
            except Exception as error:  # the store or the config may be mended at any time
                if told != (told := cause_of(error)):
                    logging.getLogger("rehearing").warning("Received spans are not becoming sessions. %s", told)
                pause = 10 * _SECONDS_BETWEEN_JOINS

    async def _export(self, request: Request) -> Response:
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            self._let_in(request)
            if kind not in (_PROTOBUF, _JSON):
                raise HTTPException(415, f"Send {_PROTOBUF} or {_JSON}.")
            body = await body_of(request, MAX_BODY_BYTES)
            encoding = request.headers.get("content-encoding", "identity").lower()
            async with self._one_at_a_time:
                refused = await run_in_threadpool(self._take, body, kind, encoding)
        except HTTPException as error:
            if kind != _PROTOBUF:
                return JSONResponse({"message": error.detail}, error.status_code, error.headers)
            # On the wire this is a google.rpc.Status, whose message is field 2 as well.
            status = ExportTracePartialSuccess(error_message=error.detail).SerializeToString()
            return Response(status, error.status_code, error.headers, _PROTOBUF)
        return _accepted(
            kind, refused, "rejectedSpans" if request.url.path.endswith("traces") else "rejectedLogRecords"
        )

    def _let_in(self, request: Request) -> None:
        if self._access.is_local:  # elsewhere, exporters know it by names of their own, as a container's
            self._access.check_host(request)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if not (self._token and scheme.lower() == "bearer" and is_same(given.strip(), self._token)):
            message = f"Send `Authorization: Bearer` with the {TOKEN_VARIABLE} that the server was started with."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def _take(self, body: bytes, kind: str, encoding: str) -> list[str]:
        """Store the request's spans, and give the cause for each that cannot be read."""
        refused: list[str] = []

        def refuse(_: str, cause: str) -> None:
            refused.append(cause)

        try:
            with refusing_odd_shapes():
                records = _records(_unpacked(body, encoding), kind)
                spans = [span for _, span in otlp.read(records, datetime.now(UTC), refuse)]
        except UserError as error:
            raise HTTPException(400, f"Nothing was stored: {error}.") from None
        try:
            received.keep(self._config(), self._store, spans, refuse)
        except (StoreError, UserError) as error:
            logging.getLogger("rehearing").warning("Spans were turned away. %s", error)
            raise HTTPException(503, "Nothing can be stored just now. The server's output says why.", _RETRY) from None
        return refused


def _unpacked(body: bytes, encoding: str) -> bytes:
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, "Send the body as it is, or packed with gzip or deflate.")
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
        elif encoding == "deflate":
            unpacker = zlib.decompressobj()
            body = unpacker.decompress(body, MAX_BODY_BYTES + 1)
            if len(body) <= MAX_BODY_BYTES and not unpacker.eof:
                raise EOFError
    except OSError, EOFError, zlib.error:
        raise UserError(f"its {encoding} is damaged or cut short") from None
    if len(body) > MAX_BODY_BYTES:
        raise too_large(MAX_BODY_BYTES)
    return body


def _records(body: bytes, kind: str) -> list[tuple[str, object]]:
    if kind == _PROTOBUF:
        records = list(protobuf.records_in(io.BytesIO(body), "request"))
        if broken := next((record for _, record in records if isinstance(record, Broken)), None):
            raise UserError(broken.cause.partition(",")[0])
        return records
    try:
        export = json.loads(body)
    except ValueError:
        raise UserError("it is not JSON in UTF-8") from None
    if export != {} and (not otlp.recognises(export) or "resourceMetrics" in export):
        raise UserError("it has no list `resourceSpans` or `resourceLogs`")
    return [("request", export)]


def _accepted(kind: str, refused: list[str], count_name: str) -> Response:
    """The replies for spans and for log records differ only in that name, which protobuf does not send."""
    if kind == _JSON:
        partly = {"partialSuccess": {count_name: len(refused), "errorMessage": refused[0]}} if refused else {}
        return JSONResponse(partly)
    reply = ExportTraceServiceResponse()
    if refused:
        reply.partial_success.rejected_spans, reply.partial_success.error_message = len(refused), refused[0]
    return Response(reply.SerializeToString(), media_type=_PROTOBUF)
