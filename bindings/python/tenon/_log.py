"""Hands the library's warnings, such as that nodes left a provider, to the logger `tenon`."""

import logging

from tenon import _native
from tenon.errors import InvalidArgument

LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
logger = logging.getLogger("tenon")


def set_default_logger_severity(severity: int) -> None:
    """Sets the logger's level, from 0 for everything to 4. From 3 on, it hides warnings."""
    if severity not in range(len(LEVELS)):
        raise InvalidArgument(f"a severity is from 0 to {len(LEVELS) - 1}, not {severity}")
    logger.setLevel(LEVELS[severity])


def pass_on_warnings() -> None:
    for text in _native.take_warnings():
        logger.warning(text)
