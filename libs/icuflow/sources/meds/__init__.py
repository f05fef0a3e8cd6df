"""The Medical Event Data Standard."""
