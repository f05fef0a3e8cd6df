"""The settings of gs:// and az:// are only computed here: no test creates a client for them."""

import os
import subprocess
import sys

import pytest

from icuflow.errors import IcuflowError
from icuflow.storage.clients import build_delta_options, configure_bucket
from icuflow.storage.failures import reject_credentials
from tests.platform.object_storage import ACCESS_KEY, SECRET_KEY

WRITE_AND_READ = """
import sys, pyarrow as pa
from icuflow.lake.delta_log import commit_files, has_commits
from icuflow.storage.paths import resolve_path
commit_files(resolve_path(sys.argv[1]), None, pa.schema([("x", pa.int32())]), [], [])
assert has_commits(resolve_path(sys.argv[1]))
"""


def test_both_libraries_use_the_credentials_of_a_profile(bucket, tmp_path):
    (tmp_path / "credentials").write_text(f"[icu]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}")
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    environment |= {"AWS_PROFILE": "icu", "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials")}
    subprocess.run([sys.executable, "-c", WRITE_AND_READ, bucket], env=environment, check=True)


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    return os.environ


def test_variables_override_the_endpoint_and_region_of_a_profile(environment, tmp_path):
    (tmp_path / "config").write_text("[profile icu]\nregion = eu-west-1\nendpoint_url = http://127.0.0.1:9000/\n")
    environment |= {"AWS_PROFILE": "icu", "AWS_CONFIG_FILE": str(tmp_path / "config")}
    options = build_delta_options(configure_bucket("s3", "icu"))
    assert (options["aws_region"], options["aws_endpoint"]) == ("eu-west-1", "http://127.0.0.1:9000")
    environment |= {"AWS_DEFAULT_REGION": "us-west-2", "AWS_ENDPOINT_URL": "127.0.0.1:9001"}
    options = build_delta_options(configure_bucket("s3", "icu"))
    assert (options["aws_region"], options["aws_endpoint"]) == ("us-west-2", "https://127.0.0.1:9001")


def test_azure_settings_come_from_variables_or_a_connection_string(environment):
    with pytest.raises(IcuflowError, match="AZURE_STORAGE_ACCOUNT_NAME"):
        configure_bucket("az", "icu")
    environment["AZURE_STORAGE_CONNECTION_STRING"] = "AccountName=hospital;AccountKey=a2V5=="
    bucket = configure_bucket("az", "icu")
    assert build_delta_options(bucket).items() >= {"account_name": "hospital", "account_key": "a2V5=="}.items()
    assert "a2V5" not in repr(bucket)


def test_only_secrets_are_rejected_in_a_uri():
    for location in ("abfss://icu@hospital/lake", "hdfs://127.0.0.1:8020/a@b", "s3://icu/2024-01-01T10:00/a@b", "a?b"):
        reject_credentials(location)
    with pytest.raises(IcuflowError, match="AZURE_STORAGE_SAS_TOKEN"):
        reject_credentials("az://icu/lake?sig=hunter2")
