"""Which implementations the options select, and which run beside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernel_runner.implementations import Implementation, baselines, generated, library_implementations
from subcuber.cli.choosing import giving, refusal, warn_of_unused
from subcuber.cli.products import ProductKind
from subcuber.errors import ScheduleError
from subcuber.kernels.catalog import list_kernels
from subcuber.scheme import Scheme
from subcuber.spec import Accuracy, DType, Gpu, Kernel
from subcuber.spec.schedule import ALL_LEVELS


@dataclass(frozen=True)
class Selection:
    gpu: Gpu
    dtype: DType
    levels: Sequence[int] = ALL_LEVELS
    regex: re.Pattern[str] | None = None
    schemes: Sequence[Scheme] = ()
    schedule_file: Path | None = None
    streams: int = 1
    packed_b: bool = False
    scaling: bool = False
    accuracy: Accuracy | None = None
    max_workspace: int | None = None
    product: ProductKind = field(default_factory=ProductKind)

    def names(self) -> list[str]:
        """The names of the selected implementations that can exist."""
        return [implementation.name for implementation, error in self._checked() if not error]

    def _checked(self) -> list[tuple[Implementation, ScheduleError | None]]:
        """The selected ones, each with the reason why it cannot exist, if so. Raises the first if none can."""
        checked = [
            (implementation, refusal(implementation.kernel) if implementation.is_generated else None)
            for implementation in self._selected()
        ]
        kernels = [implementation.kernel for implementation, error in checked if not error]
        if not kernels:
            raise next(error for _, error in checked if error)
        warn_of_unused(kernels, self.schemes, self.streams)
        return checked

    def _selected(self) -> list[Implementation]:
        candidates = self._candidates(self.levels, self.schedule_file, self.product)
        if found := self._matching(candidates) or (self.regex and self._matching(self._baselines())):
            if able := [implementation for implementation in found if self._can_keep_accuracy(implementation.kernel)]:
                return able
            giving([found[0].kernel], self.accuracy)  # raises the reason
        where = f"{self.dtype} on {self.gpu.name} at level {', '.join(map(str, self.levels))}"
        source = f" in {self.schedule_file}" if self.schedule_file else ""
        if self.regex and candidates:
            raise ScheduleError(
                f"no kernel{source} for {where} matches {self.regex.pattern!r}; --list prints the names"
            )
        raise ScheduleError(f"there is no kernel{source} for {where}")

    def implementations(self) -> list[Implementation]:
        """The baselines, level 0 and the selected ones. Of level 0, a filter leaves syrk and the first kernel."""
        selected = [implementation for implementation, _ in self._checked()]  # a refused one gets a row that says why
        level_0 = self._candidates([0], None, self.product._replace(encoding=None))
        if self.regex or self.product.encoding:
            needs_plain = any(not implementation.is_baseline for implementation in selected)
            classical = [implementation for implementation in level_0 if implementation.is_generated]
            level_0 = (
                [*(implementation for implementation in level_0 if implementation.leaves_upper), *classical[:1]]
                if needs_plain
                else []
            )
        # A user's schedule takes the place of a built-in one with its name.
        return list(
            {
                implementation.name: implementation for implementation in (*self._baselines(), *level_0, *selected)
            }.values()
        )

    def _baselines(self) -> list[Implementation]:
        return baselines(self.dtype, self.product.gram, self.product.tf32)

    def _candidates(
        self, levels: Sequence[int], schedule_file: Path | None, product: ProductKind
    ) -> list[Implementation]:
        kernels = list_kernels(self.gpu, self.dtype, levels, self.schemes, schedule_file, self.product.tf32)
        has_libraries = 0 in levels and not (schedule_file or product.encoding)
        libraries = (
            library_implementations(self.gpu, self.dtype, self.product.gram, self.product.tf32) if has_libraries else []
        )
        return [
            *libraries,
            *(generated(self._configured(kernel), self.max_workspace) for kernel in product.kernels(kernels)),
        ]

    def _matching(self, implementations: list[Implementation]) -> list[Implementation]:
        return [
            implementation
            for implementation in implementations
            if not self.regex or self.regex.search(implementation.name)
        ]

    def _configured(self, kernel: Kernel) -> Kernel:
        if kernel.is_classical:
            return kernel
        if self.accuracy and self._can_keep_accuracy(kernel):
            kernel = kernel.giving(self.accuracy)
        if self.scaling and not kernel.accuracy.keeps(Accuracy.ROW):
            kernel = kernel.giving(Accuracy.ROW)
        return kernel.on_streams(self.streams).using(packed_b=self.packed_b)

    def _can_keep_accuracy(self, kernel: Kernel) -> bool:
        return self.accuracy is None or kernel.can_give(self.accuracy)
