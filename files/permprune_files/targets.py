"""Chooses the column to predict: the one that is stated, or named by a left side, or the last."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from permprune_core.text.left_sides import LeftSide, about_several, an_expression
from permprune_core.trees.errors import quoted
from permprune_files.error_bars import ErrorBars, without_unit
from permprune_files.roles import too_few_columns
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError

_NAME_IT = "Name the target with --target."


@dataclass(frozen=True)
class Targets:
    """The columns that could be the target, and what is known of them."""

    sheet: Sheet
    columns: Sequence[str]  # that hold numbers or the models' classes, and have no other role
    error_bars: Mapping[str, ErrorBars]
    read: Collection[str]  # by the models, while the target is still among the columns
    are_read_by_position: bool

    def chosen(self, stated: str | None, left_sides: Sequence[LeftSide]) -> str:
        """Raises an error if a left side cannot be honoured, or the choice is in doubt."""
        named = {left: self._named_by(left, stated) for left in dict.fromkeys(left_sides)}
        texts = {column: left.text for left, column in named.items() if column}
        if len(texts) > 1:
            raise self._error(about_several(list(texts.values())))
        for column, text in texts.items():
            self._check_named(column, text, stated)
        target = stated or next(iter(texts), None) or self._last()
        for left in named:
            if not (named[left] or stated or left.is_generic or self._can_only_mean(left, target)):
                problem = f"no column is called {quoted(left.text)}, as the left side is."
                raise self._error(f"{problem} {_NAME_IT}")
        return target

    def _named_by(self, left: LeftSide, stated: str | None) -> str | None:
        if left.is_an_expression:
            raise self._error(an_expression(left).message)
        if left.name in self.sheet.names:
            return left.name
        if left.change_of:
            # u', du, du/dt, du_dt, u_dot or u_next
            u = re.escape(left.change_of)
            forms = re.compile(rf"\(?{u}\)?'|d_?{u}([/_]?d\w)?|{u}_?(dot|prime|next)")
            alike = [name for name in self.sheet.names if forms.fullmatch(without_unit(name))]
        elif stated or left.is_a_call:
            return None
        else:
            own = left.name.casefold()
            alike = [name for name in self.columns if without_unit(name).casefold() == own]
        alike = [name for name in alike if not self._is_read_by_name(name)]
        return alike[0] if len(alike) == 1 else None

    def _check_named(self, column: str, text: str, stated: str | None) -> None:
        if stated == column:
            return
        if stated:
            problem = f"but --target is {quoted(stated)}. Change one, or leave it out."
        elif self._is_read_by_name(column):
            problem = "but a formula also reads it. Solve for it, or remove the left side."
        elif column not in self.columns:
            problem = "but that column has another role, or holds no numbers."
        else:
            return
        raise self._error(
            f"the left side, {quoted(text)}, makes {quoted(column)} the target, {problem}"
        )

    def _can_only_mean(self, left: LeftSide, target: str) -> bool:
        """In `v = k * S`, v can only be the one column that is left. `logP` is not `P`, though."""
        if target in (left.name or left.change_of):
            return False
        unread = [name for name in self._quantities if name not in self.read]
        return unread == [target] or len(self._quantities) == 2

    def _last(self) -> str:
        if not self.columns:
            raise too_few_columns(self.sheet)
        *others, last = self._quantities or self.columns
        if last in self.error_bars and len(others) > 1 and others[-1] not in self.read:
            if others[-1] != "y":
                raise self._error(
                    f"the last column, {quoted(last)}, may hold the error bars of "
                    f"{quoted(others[-1])}. If it does, give it to --sigma. "
                    "If it is the target, give it to --target."
                )
            last = others[-1]
        # A position past the others may only mean that the variables count from 1.
        if last in self.read and not (self.are_read_by_position and last == self.columns[-1]):
            but = " but for error bars" * (last != self.columns[-1])
            raise self._error(
                f"the last column{but}, {quoted(last)}, is read by a model. {_NAME_IT}"
            )
        return last

    @property
    def _quantities(self) -> list[str]:
        certain = {name for name, bars in self.error_bars.items() if bars.is_certain}
        return [name for name in self.columns if name not in certain]

    def _is_read_by_name(self, column: str) -> bool:
        return column in self.read and not self.are_read_by_position

    def _error(self, problem: str) -> FileError:
        return FileError(f"{self.sheet.source}: {problem}")
