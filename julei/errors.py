"""The client's exceptions and warnings."""


class JuleiError(Exception):
    """Base class of the client's exceptions."""


class ConfigurationError(JuleiError):
    """The server's address or the token is missing or malformed."""


class UnreachableError(JuleiError):
    """The server did not respond before the retries ran out."""


class RowsLeftOutWarning(UserWarning):
    """A job left out some rows, for example because they have missing values."""


class RequestError(JuleiError):
    """The server rejected a request.

    Attributes
    ----------
    detail : str
        The server's message.
    code : str
        A stable identifier, such as ``"insufficient_memory"``.
    status : int
        The HTTP status.
    """

    def __init__(self, detail: str, code: str = "", status: int = 0) -> None:
        super().__init__(detail)
        self.detail, self.code, self.status = detail, code, status


class JobError(RequestError):
    """A job failed or was cancelled.

    Attributes
    ----------
    job_id : str
        The job's id. The other attributes are those of `RequestError`.
    """

    def __init__(self, detail: str, code: str = "", status: int = 0, job_id: str = "") -> None:
        super().__init__(detail, code, status)
        self.job_id = job_id
