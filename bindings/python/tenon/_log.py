"""Hands the library's warnings, such as that nodes left a provider, to the logger `tenon`."""

import logging
from collections.abc import Callable

from tenon import _native
from tenon.errors import InvalidArgument

LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
logger = logging.getLogger("tenon")


def set_default_logger_severity(severity: int) -> None:
    """Sets the logger's level, from 0 for everything to 4. From 3 on, it hides warnings."""
    if severity not in range(len(LEVELS)):
        raise InvalidArgument(f"a severity is from 0 to {len(LEVELS) - 1}, not {severity}")
    logger.setLevel(LEVELS[severity])


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect, since only warnings are logged."""


LogCallback = Callable[[int, str, str, str, str], object]


class Diversion(logging.Filter):
    """Gives the logger's messages to a callback in place of its handlers."""

    callback: LogCallback | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        if self.callback:
            self.callback(LEVELS.index(record.levelno), logger.name, "", "", record.getMessage())
        return not self.callback


diversion = Diversion()
logger.addFilter(diversion)


def set_default_logger_callback(callback: LogCallback | None, severity: int = 2) -> None:
    """It gets the severity, a category, two empty texts and the message. None undoes it."""
    if callback:
        set_default_logger_severity(severity)
    diversion.callback = callback


def pass_on_warnings() -> None:
    for text in _native.take_warnings():
        logger.warning(text)
