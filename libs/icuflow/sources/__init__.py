"""The source adapters, which convert each format's tables to stays and event tables."""
