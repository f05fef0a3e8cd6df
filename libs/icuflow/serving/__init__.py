"""A packaged model, and the risk of one stay from its raw events. It needs neither Spark nor MLflow."""
