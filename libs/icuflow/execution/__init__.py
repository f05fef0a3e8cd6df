"""Task execution on threads or on Spark, and the Spark session."""
