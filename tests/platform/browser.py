"""Headless Chromium, for pages on loopback."""

import os
import shutil
import subprocess

import pytest

_OFFLINE_FLAGS = (
    "--no-first-run --no-proxy-server --disable-quic --disable-background-networking --disable-component-update"
)
_RENDERING_FLAGS = "--headless --disable-gpu --window-size=2200,1800 --virtual-time-budget=20000 --dump-dom"


def open_page(url, directory):
    """Return the DOM of `url` after its scripts have run, and save a screenshot in `directory`."""
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    flags = [
        *_OFFLINE_FLAGS.split(),
        *_RENDERING_FLAGS.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    flags += [f"--user-data-dir={directory}/profile", f"--screenshot={directory}/page.png"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    process = subprocess.run([chromium, *flags, url], capture_output=True, encoding="utf-8", timeout=300, check=True)
    return process.stdout
