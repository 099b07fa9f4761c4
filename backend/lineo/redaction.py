"""What is taken out of messages before a user or a log gets them."""

import logging
import re

# A path up to a user's own folder, or to a job's. Only one in quotes can be followed across spaces.
_HOME = re.compile(
    r"""(?:(?<=['"])/[^'"\n]*?|(?<!\S)/\S*?)/(?:files/[0-9a-f]{32}/|results/(?=[a-z]-[0-9a-f]{32}/))"""
)


def for_users(message: str) -> str:
    """With no secret in a URL, and with files named as their owners know them."""
    return _HOME.sub("", _without_secrets(message))


class Formatter(logging.Formatter):
    """For the server's log. Libraries put whole URLs into their warnings and exceptions."""

    def format(self, record: logging.LogRecord) -> str:
        return _without_secrets(super().format(record))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter("%(levelname)s: %(message)s"))
    logging.basicConfig(handlers=[handler])


def _without_secrets(text: str) -> str:
    from lineo.record import without_secrets  # slow to import, and `lineo --help` does without

    return without_secrets(text)
