"""Model families, preprocessing, calibration and serialization."""
