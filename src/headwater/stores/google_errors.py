"""The one place where the errors of Google's clients become terminal or transient."""

from collections.abc import Iterator
from contextlib import contextmanager

from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError

from headwater.errors import DataError, TransientError, UsageError

# BigQuery gives these the status of a refusal.
_PASSING_REASONS = {"rateLimitExceeded", "jobRateLimitExceeded", "backendError", "jobBackendError", "internalError"}


@contextmanager
def own_errors(place: str) -> Iterator[None]:
    try:
        yield
    except (exceptions.GoogleAPIError, GoogleAuthError, OSError) as error:
        message = f"{place}: {getattr(error, 'message', None) or error}"
        reasons = {each.get("reason") for each in getattr(error, "errors", ()) if isinstance(each, dict)}
        if isinstance(error, FileNotFoundError):
            raise
        if "bytesBilledLimitExceeded" in reasons:  # which the client takes for a fault of the server
            raise UsageError(f"{message} Read less, or raise max_gigabytes_billed in headwater.yaml.") from error
        if reasons & _PASSING_REASONS or "concurrent update" in message:
            raise TransientError(message) from error
        if isinstance(error, exceptions.BadRequest):
            raise DataError(message).passing_on(f"{place}: the request was refused") from error
        if isinstance(error, exceptions.Forbidden | exceptions.Unauthorized | exceptions.NotFound):
            raise UsageError(message) from error
        raise TransientError(message) from error
