"""Redaction of the passwords and tokens in URLs, before they reach a message, log or file."""

import re
from itertools import groupby

PLACEHOLDER = "***"

# At least two characters, because a single letter is a Windows drive.
SCHEME = r"[a-z][a-z0-9+.-]+:/"
# Cameras accept these after ?, & or ;, and some in the path: /user=admin_password=x_channel=1.
SECRET_PARAMETER = (
    r"(?:pass(?:word|wd|phrase)?|loginpas|pwd?|psw|token|secret|key|auth|sig(?:nature)?)="
)
REGEX_FLAGS = re.IGNORECASE | re.DOTALL

URL_IN_NAME = re.compile(rf"{SCHEME}.+", REGEX_FLAGS)
# In free text, a URL ends at the first whitespace that is outside its quotes, if it is quoted.
URL_IN_TEXT = re.compile(rf"""(['"]){SCHEME}(?:\\.|[^\\])*?\1\S*|{SCHEME}\S+""", REGEX_FLAGS)
TRAILING_PUNCTUATION = ":,.'\")"

# Group 1 of each pattern is the secret.
SECRET_PATTERNS = (
    # A password may contain unescaped @ / : ? or #, so it extends to the last @ of the URL, unless
    # the colon introduces a port number and the @ belongs to a query parameter.
    re.compile(rf"{SCHEME}/?[^:/]*:(?!\d+/[^@]*{SECRET_PARAMETER})(.*)@", REGEX_FLAGS),
    re.compile(rf"{SECRET_PARAMETER}([^&]*)", REGEX_FLAGS),
)


def redact_name(name: str) -> str:
    """Redact the passwords and tokens in the input name `name`, if it is a URL.

    >>> redact_name("rtsp://admin:open sesame@camera/live?token=abc&channel=1")
    'rtsp://admin:***@camera/live?token=***&channel=1'
    """
    return URL_IN_NAME.sub(lambda match: _redact_url(match[0]), name)


def redact_text(text: str) -> str:
    """Redact the passwords and tokens of every URL in `text`.

    Whitespace ends an unquoted URL, so use `redact_name` if the URL is available on its own.

    >>> redact_text("cannot reach rtsp://admin:hunter2@camera/live?token=abc, retrying")
    'cannot reach rtsp://admin:***@camera/live?token=***, retrying'
    """

    def redact_match(match: re.Match[str]) -> str:
        url = match[0].rstrip(TRAILING_PUNCTUATION)
        return _redact_url(url) + match[0].removeprefix(url)

    return URL_IN_TEXT.sub(redact_match, text)


def _redact_url(url: str) -> str:
    # Locate all secrets first: replacing one could stop an overlapping one from matching.
    secret_indexes = {
        index
        for pattern in SECRET_PATTERNS
        for match in pattern.finditer(url)
        for index in range(*match.span(1))
    }
    return "".join(
        PLACEHOLDER if is_secret else "".join(url[index] for index in indexes)
        for is_secret, indexes in groupby(range(len(url)), secret_indexes.__contains__)
    )
