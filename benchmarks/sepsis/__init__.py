"""Hourly sepsis risks on PhysioNet 2019, compared with Polars and XGBoost scripts."""
