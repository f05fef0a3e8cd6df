"""Configures `pyarrow.fs` and `deltalake` alike, from the environment variables and files of each cloud.

The two libraries read different subsets of these, so every setting on which they could disagree is passed explicitly.
"""

import configparser
import os
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

import pyarrow.fs

from icuflow.errors import IcuflowError

OBJECT_SCHEMES = ("s3", "gs", "az")

_CONNECT_TIMEOUT_SECONDS = 5
_REQUEST_TIMEOUT_SECONDS = 15
_VARIABLE_PREFIXES = ("AWS_", "GOOGLE_", "AZURE_")
_DEFAULT_S3_REGION = "us-east-1"


@dataclass(frozen=True)
class Bucket:
    """A bucket or an Azure container. It is sent to tasks, and holds no credentials: each process finds its own."""

    scheme: str
    name: str
    endpoint: str | None = field(default=None, repr=False)
    region: str | None = None
    account: str | None = None

    def __str__(self) -> str:
        return f"{self.scheme}://{self.name}"


def configure_bucket(scheme: str, name: str) -> Bucket:
    """Return the bucket `name` with this process's endpoint, region and account. It makes no request."""
    if scheme == "s3":
        profile = _read_aws_profile()
        endpoint = _get_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL") or profile.get("endpoint_url")
        region = _get_variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region")
        if endpoint:
            endpoint = (endpoint if "://" in endpoint else f"https://{endpoint}").rstrip("/")
        return Bucket(scheme, name, endpoint, region or (_DEFAULT_S3_REGION if endpoint else None))
    if scheme == "az":
        account = _get_azure_setting("AccountName", "AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT")
        if not account:
            raise IcuflowError(f"az://{name} needs a storage account. Set AZURE_STORAGE_ACCOUNT_NAME.")
        return Bucket(scheme, name, account=account)
    return Bucket(scheme, name)


def get_filesystem(bucket: Bucket) -> pyarrow.fs.FileSystem:
    """Return the client of `bucket`. It is reused until the credentials in the environment change."""
    variables = frozenset((name, os.environ[name]) for name in os.environ if name.startswith(_VARIABLE_PREFIXES))
    return _create_filesystem(bucket, (os.getpid(), variables))


def build_delta_options(bucket: Bucket) -> dict[str, str]:
    """Return the `storage_options` under which `deltalake` uses the same server and identity as `get_filesystem`."""
    options = {
        "connect_timeout": f"{_CONNECT_TIMEOUT_SECONDS}s",
        "max_retries": "4",
        "retry_timeout": f"{_REQUEST_TIMEOUT_SECONDS}s",
    }
    if bucket.scheme == "s3":
        options |= {"aws_region": _resolve_region(bucket), "aws_conditional_put": "etag"}
        if bucket.endpoint:
            options |= {"aws_endpoint": bucket.endpoint, "allow_http": str(bucket.endpoint.startswith("http:")).lower()}
        if not _get_variable("AWS_ACCESS_KEY_ID"):
            options["AWS_FORCE_CREDENTIAL_LOAD"] = "true"  # the AWS SDK's chain, which an endpoint would turn off
    elif bucket.scheme == "az":
        options |= {"account_name": str(bucket.account), **_get_azure_credentials()}
    return options


@lru_cache(maxsize=32)
def _create_filesystem(bucket: Bucket, cache_key: object) -> pyarrow.fs.FileSystem:
    if bucket.scheme == "s3":
        scheme, _, address = (bucket.endpoint or "https://").partition("://")
        return pyarrow.fs.S3FileSystem(
            region=_resolve_region(bucket),
            scheme=scheme,
            endpoint_override=address or None,
            connect_timeout=_CONNECT_TIMEOUT_SECONDS,
            request_timeout=_REQUEST_TIMEOUT_SECONDS,
            allow_delayed_open=True,  # a small file takes one request, not the three of a multipart upload
        )
    if bucket.scheme == "gs":
        return pyarrow.fs.GcsFileSystem(retry_time_limit=timedelta(seconds=_REQUEST_TIMEOUT_SECONDS))
    credentials = _get_azure_credentials()
    if "sas_token" in credentials and int(pyarrow.__version__.partition(".")[0]) < 20:
        raise IcuflowError("A SAS token needs pyarrow 20 or later. Upgrade it, or set AZURE_STORAGE_ACCOUNT_KEY.")
    return pyarrow.fs.AzureFileSystem(bucket.account, **credentials)


@lru_cache(maxsize=32)
def _resolve_region(bucket: Bucket) -> str:
    return bucket.region or pyarrow.fs.resolve_s3_region(bucket.name)


def _read_aws_profile() -> dict[str, str]:
    """Return the settings of the active profile in AWS's configuration file, which may be absent."""
    parser, name = configparser.RawConfigParser(strict=False), _get_variable("AWS_PROFILE") or "default"
    with suppress(configparser.Error, UnicodeError, RuntimeError):  # RuntimeError: the user has no home directory
        parser.read(Path(_get_variable("AWS_CONFIG_FILE") or "~/.aws/config").expanduser(), "utf-8")
    return next((dict(parser[section]) for section in (f"profile {name}", name) if section in parser), {})


def _get_azure_credentials() -> dict[str, str]:
    """Return the account key or SAS token, under a name that both libraries accept. Without one, they use Entra ID."""
    if key := _get_azure_setting("AccountKey", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"):
        return {"account_key": key}
    token = _get_azure_setting("SharedAccessSignature", "AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY")
    return {"sas_token": "?" + token.removeprefix("?")} if token else {}


def _get_azure_setting(connection_field: str, *variables: str) -> str | None:
    fields = (text.partition("=") for text in os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";"))
    return _get_variable(*variables) or next((value for name, _, value in fields if name == connection_field), None)


def _get_variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
