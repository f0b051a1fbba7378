import logging
import sys
from typing import Any, Self

log = logging.getLogger("cria")


class Bar:
    """A progress bar on standard error if that is a terminal, and else nothing."""

    def __init__(self, unit: str, wanted: bool = True) -> None:
        self._unit = unit
        self._is_shown = wanted and sys.stderr is not None and sys.stderr.isatty()
        self._bar: Any = None

    def show(self, title: str, done: int, total: int) -> None:
        if not self._is_shown:
            return
        if self._bar is None or self._bar.desc != title:
            from tqdm import tqdm

            self.__exit__()
            scaled = self._unit == "B"
            self._bar = tqdm(desc=title, total=total or None, unit=self._unit, unit_scale=scaled)
        self._bar.update(done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
