"""Paths on local disks and on object storage, and the clients that reach the latter."""
