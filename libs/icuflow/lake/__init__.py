"""The Delta tables, and the two stores behind them."""
