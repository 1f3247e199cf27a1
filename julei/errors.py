"""What the client raises and warns of. Where the server gave a message, it is the error's own."""


class JuleiError(Exception):
    """The base of them all."""


class ConfigurationError(JuleiError):
    """It is not known which server to use, or with which token."""


class UnreachableError(JuleiError):
    """The server did not answer, for as long as the client kept trying."""


class RowsLeftOutWarning(UserWarning):
    """A job did not use some of its rows, as for their missing cells."""


class RequestError(JuleiError):
    """The server refused a request. `code` is stable, and `detail` names the cause and the way out."""

    def __init__(self, detail: str, code: str = "", status: int = 0) -> None:
        super().__init__(detail)
        self.detail, self.code, self.status = detail, code, status


class JobError(RequestError):
    """A job failed or was cancelled."""

    def __init__(self, detail: str, code: str = "", status: int = 0, job_id: str = "") -> None:
        super().__init__(detail, code, status)
        self.job_id = job_id
