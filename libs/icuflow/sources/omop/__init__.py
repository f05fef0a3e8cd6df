"""The OMOP Common Data Model, versions 5.3 to 5.5."""
