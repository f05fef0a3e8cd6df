"""The figures of the report, one module for each topic. A function yields no chart if its table is empty."""
