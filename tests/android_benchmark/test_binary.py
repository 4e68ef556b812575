import http.server
import threading

import pytest

from android_benchmark.binary import check_binary, official_binary
from tilt_keras.core.errors import TiltError

ARM64 = b"\x7fELF" + bytes(14) + b"\xb7\x00" + bytes(100)
PHONE = ("arm64-v8a", "armeabi-v7a")
# status, body, length announced
ANSWERS = {
    "/good": (200, ARM64, len(ARM64)),
    "/missing": (404, b"", 0),
    "/cut-short": (200, ARM64, 2 * len(ARM64)),
    "/login-page": (200, b"<html>", 6),
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TILT_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = ANSWERS[self.path]
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_the_binary_is_downloaded_once(server):
    assert official_binary(PHONE, f"{server}/good").read_bytes() == ARM64
    assert official_binary(PHONE, f"{server}/missing").read_bytes() == ARM64


@pytest.mark.parametrize("path", ["/missing", "/cut-short", "/login-page"])
def test_a_failed_download_gives_advice_and_caches_nothing(server, tmp_path, path):
    with pytest.raises(TiltError, match="--binary"):
        official_binary(PHONE, server + path)
    assert not [file for file in tmp_path.rglob("*") if file.is_file()]


def test_a_phone_with_another_abi_is_told_to_bring_its_own_binary(server):
    with pytest.raises(TiltError, match="build for armeabi-v7a with --binary"):
        official_binary(["armeabi-v7a"], f"{server}/good")


@pytest.mark.parametrize(("content", "reason"), [(ARM64, "built for arm64-v8a"), (b"PK\x03\x04", "not its APK")])
def test_a_binary_that_the_phone_cannot_run_is_refused(tmp_path, content, reason):
    (tmp_path / "binary").write_bytes(content)
    with pytest.raises(TiltError, match=reason):
        check_binary(tmp_path / "binary", ["x86_64"])
