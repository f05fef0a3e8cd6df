"""The parts that the readers of OMOP, CLIF and FHIR share."""
