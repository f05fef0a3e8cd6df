"""The learners and estimators of the built-in model families, which `icuflow.study.families` declares."""
