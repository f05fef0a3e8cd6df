"""Turns a failed request to object storage into one message. A client's text may hold a secret, and is not shown."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from icuflow.errors import IcuflowError, StorageError

_CREDENTIAL_VARIABLES = {
    "s3": "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS",
    "az": "AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_CLIENT_ID",
}
MISSING_BUCKET = "the bucket does not exist. Check its name, or create it"
_CAUSES = {
    r"NO_SUCH_BUCKET|NoSuchBucket|ContainerNotFound|bucket does not exist|Bucket '\S+' not found": MISSING_BUCKET,
    r"PermanentRedirect|status 301|without LOCATION|AuthorizationHeaderMalformed|configured region is": (
        "the bucket is in another region. Set AWS_REGION to that region"
    ),
    r"ACCESS_DENIED|AccessDenied|Access Denied|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|ExpiredToken|InvalidToken"
    r"|Forbidden|Unauthorized|UNAUTHENTICATED|PERMISSION_DENIED|Authentication|Authorization|[Cc]redential": (
        "access is denied. Check the permissions, and the credentials ({variables}) on the driver and the executors"
    ),
    r"NETWORK_CONNECTION|curlCode|error sending request|[Tt]imed out|UNAVAILABLE|Service Unavailable|SLOW_DOWN"
    r"|Fail to get a new connection|response body error": (
        "the server does not respond. Check the network and the endpoint, and run again"
    ),
    r"NotImplemented|Not Implemented": "the server lacks a feature that icuflow needs, such as conditional writes",
}
_REQUEST_FAILURE = re.compile(
    r"AWS Error|google::cloud|Azure Error|Error performing|[Ss]tore error|Generic (S3|GCS|MicrosoftAzure)"
)
_STATUS = re.compile(r"AWS Error ([A-Z_]+(?: \(HTTP status \d+\))?)|status code: (\d+)")
_MISSING_OBJECT = re.compile(r"NO_SUCH_KEY|RESOURCE_NOT_FOUND|NoSuchKey|BlobNotFound|NOT_FOUND|404 Not Found")


def build_storage_error(uri: str, cause: str) -> StorageError:
    """Return the error for a request for `uri` that failed because of `cause`."""
    cause = cause.format(variables=_CREDENTIAL_VARIABLES[uri.partition(":")[0]])
    return StorageError(f"Cannot access {uri}: {cause}.")


def find_storage_error(uri: str, error: BaseException) -> StorageError | None:
    """Return the error for `uri` if `error`, of pyarrow or deltalake, reports a failed request but no missing file."""
    text = re.sub(r"\x1b\[[\d;]*m|\s*↳", "", str(error))  # deltalake colours and wraps its messages
    for segment in uri.split("/")[2:]:  # a directory may be named like a cause
        text = re.sub(rf"(?<=['/ ]){re.escape(segment)}(?=['/])", "_", text)
    cause = next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, text)), None)
    if cause is None and _REQUEST_FAILURE.search(text) and not _MISSING_OBJECT.search(text):
        status = _STATUS.search(text)
        cause = f"the request failed ({status[1] or status[2]})" if status else "the request failed"
    return build_storage_error(uri, cause) if cause else None


@contextmanager
def translate_storage_errors(uri: str) -> Iterator[None]:
    """Raise an error of `pyarrow.fs` for `uri` as FileNotFoundError if the object is missing, or else StorageError."""
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        if storage_error := find_storage_error(uri, error):
            raise storage_error from None
        if isinstance(error, FileNotFoundError) or _MISSING_OBJECT.search(str(error)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), uri) from None
        raise build_storage_error(uri, "the request failed") from None


def reject_credentials(location: str) -> None:
    """Raise IcuflowError, without quoting them, if the URI `location` holds credentials or a query string."""
    # In `abfss://CONTAINER@ACCOUNT`, the text before the @ is no secret.
    if match := re.match(r"(?is)(?!file:)([a-z]\w+)://(?:[^/@]*:(?!\d+/)[^@]*@|.*\?)|(s3|gs|az)://[^/]*@", location):
        scheme = (match[1] or match[2]).lower()
        variables = _CREDENTIAL_VARIABLES.get(scheme, "the cluster's configuration")
        raise IcuflowError(
            f"The {scheme}:// location has credentials or a query string, which would be logged. "
            f"Write {scheme}://BUCKET/PATH, and put the credentials in {variables}."
        )
