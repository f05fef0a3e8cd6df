"""The version of icuflow."""

VERSION = "0.2.0"
