"""A study's fits, and the whole study, compared with hand-written scripts."""
