"""Redaction of passwords and tokens in URLs."""

import pytest

from figureground.sources.redaction import redact_name, redact_text

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://admin:secret@cam:554/live", "rtsp://admin:***@cam:554/live"),
        ("at rtsp://me@home:p@s/s#w?d:@cam/a: no", "at rtsp://me@home:***@cam/a: no"),
        ("rtsp:/admin:secret@cam", "rtsp:/admin:***@cam"),
        ("http://cam/a?user=me&pwd=se.cret&x=1", "http://cam/a?user=me&pwd=***&x=1"),
        ("'http://cam/a?Password=secret', then", "'http://cam/a?Password=***', then"),
        ("http://cam/a?api_key=1&access_token=2", "http://cam/a?api_key=***&access_token=***"),
        ("rtsp://cam/user=me_password=secret_ch=1", "rtsp://cam/user=me_password=***"),
        ("http://cam:80/a?pwd=se@cret", "http://cam:80/a?pwd=***"),
        ("rtsp://me:secret@cam/a?pwd=se@cret", "rtsp://me:***"),
        ("rtsp://me:my-key=secret@cam/a", "rtsp://me:***"),
        ("rtsp://me:123/4@cam/a?pwd=secret", "rtsp://me:***@cam/a?pwd=***"),
        ("http://a:1@b http://c:2@d", "http://a:***@b http://c:***@d"),
        ("not 'rtsp://me:a b@cam', but me@home", "not 'rtsp://me:***@cam', but me@home"),
        ("not 'http://cam/?pwd=a\\' b', then", "not 'http://cam/?pwd=***', then"),
        ("'rtsp://me:it's@cam'", "'rtsp://me:***@cam'"),
        ("http://cam:8080/video?fps=5", None),
        ("C:/clips/key=1/me@12:30.mp4", None),
    ],
)
def test_redact_text_replaces_secrets(text, expected):
    assert redact_text(text) == (expected or text)


@pytest.mark.parametrize("password", ["open sesame", " a\tb\nc ", "it's over.", "..."])
@pytest.mark.parametrize("url", ["rtsp://me:{}@cam/a b", "http://cam/a?pwd={}", " rtsp:/me:{}@cam"])
def test_redact_name_replaces_entire_password(url, password):
    assert redact_name(url.format(password)) == url.format("***")
