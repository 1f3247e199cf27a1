"""The container's health check: exits with 0 if the server on this machine can take a job."""

import os
import sys
from http import HTTPStatus
from http.client import HTTPConnection

if __name__ == "__main__":
    connection = HTTPConnection("127.0.0.1", int(os.environ["JULEI_PORT"]), timeout=5)
    connection.request("GET", "/readyz")
    sys.exit(connection.getresponse().status != HTTPStatus.OK)
