"""Batch scoring, per-stay explanations and the directory watcher."""
