"""Apply changes to the stays, and count them by reason."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl


@dataclass
class StayCleaner:
    """The stays, with the counts of those dropped and repaired so far."""

    stays: pl.DataFrame
    dropped: Counter[str] = field(default_factory=Counter)
    repaired: Counter[str] = field(default_factory=Counter)

    def drop_stays(self, reason: str, condition: pl.Expr) -> None:
        """Drop the stays where `condition` is true, and count them under `reason`."""
        remaining_stays = self.stays.filter(~condition.fill_null(False))
        self.dropped += Counter({reason: len(self.stays) - len(remaining_stays)})
        self.stays = remaining_stays

    def repair_stays(self, reason: str, condition: pl.Expr, **columns: pl.Expr | bool | float | None) -> None:
        """Set `columns` where `condition` is true, and count those stays under `reason`."""
        self.repaired += Counter({reason: self.stays.select(condition.sum()).item()})
        self.update_stays(condition, **columns)

    def update_stays(self, condition: pl.Expr, **columns: pl.Expr | bool | float | None) -> None:
        """Set `columns` where `condition` is true, without a count: for values that the records imply."""
        self.set_columns(**{name: pl.when(condition).then(value).otherwise(name) for name, value in columns.items()})

    def set_columns(self, **columns: pl.Expr | pl.Series) -> None:
        """Add or replace `columns` in every stay."""
        self.stays = self.stays.with_columns(**columns)
