"""Every failure is an `Error`, whose class says its kind."""

from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class ContextOverflow:
    """The two sizes behind the refusal of a prompt that is too long."""

    prompt_tokens: int
    max_context: int


class Error(Exception):
    """Its text is one line for people, whose wording may change."""

    code: ClassVar[str] = "internal"
    parameter: str | None = None
    """The request key or engine option at fault, such as `top_p`, if a single one is."""
    context_overflow: ContextOverflow | None = None
    """Set if the prompt does not fit the context."""


class InvalidRequestError(Error, ValueError):
    """A request is malformed, out of range or too long for the context."""

    code = "invalid_request"


class InvalidOptionError(Error, ValueError):
    """An engine option is out of range."""

    code = "invalid_option"


class NotFoundError(Error):
    """A folder, file or Hub repository does not exist."""

    code = "not_found"


class InvalidCheckpointError(Error):
    """A checkpoint's file is damaged or contradicts another."""

    code = "invalid_checkpoint"


class UnsupportedError(Error):
    """The checkpoint is sound, but needs something that cria lacks."""

    code = "unsupported"


class OutOfMemoryError(Error):
    """Its text has the figures, and the options that would make the model fit."""

    code = "out_of_memory"


class DeviceError(Error):
    """The device is absent or has failed."""

    code = "device"


class DownloadError(Error):
    """The Hub could not be reached, or refused."""

    code = "download"


class QueueFullError(Error):
    """Too many requests are waiting; try again later."""

    code = "queue_full"


class NumericalError(Error):
    """The logits held NaN, or the options allowed no token."""

    code = "numerical"


class CancelledError(Error):
    """Vectors were asked of a cancelled request."""

    code = "cancelled"


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def error_from(fields: dict[str, Any]) -> Error:
    error = _BY_CODE.get(fields["code"], Error)(fields["message"])
    error.parameter = fields.get("parameter")
    if overflow := fields.get("context_overflow"):
        error.context_overflow = ContextOverflow(**overflow)
    return error
