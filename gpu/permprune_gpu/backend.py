"""The steps of this package on one device, gathered as a `Backend`."""

from dataclasses import dataclass

from permprune_core.backend.ledger import Ledger
from permprune_core.backend.steps import Backend, Baseline, Evaluation, Ruling
from permprune_core.trees.arrays import Floats
from permprune_core.trees.tree import Batch
from permprune_gpu.counting import KernelTests
from permprune_gpu.decision_rounds import DecisionTile
from permprune_gpu.decisions import KernelDecisions
from permprune_gpu.device import Device
from permprune_gpu.fitting import KernelFitting
from permprune_gpu.formula_rounds import FormulaTile
from permprune_gpu.formulas import KernelFormulas


@dataclass(frozen=True)
class KernelRounds:
    device: Device

    def prune(
        self,
        submitted: Evaluation,
        baseline: Baseline,
        ruling: Ruling,
        tile_bytes: int,
        ledger: Ledger,
    ) -> Batch:
        return FormulaTile(self.device, submitted, baseline, ruling, tile_bytes).prune(ledger)

    def prune_decisions(
        self,
        routed: Evaluation,
        baseline: Baseline,
        ruling: Ruling,
        tile_bytes: int,
        ledger: Ledger,
        split_prices: Floats | None,
    ) -> Batch:
        tile = DecisionTile(self.device, routed, baseline, ruling, tile_bytes, split_prices)
        return tile.prune(ledger)


def kernel_backend(name: str, description: str, device: Device, tile_bytes: int) -> Backend:
    steps = (
        KernelFormulas(device),
        KernelDecisions(device),
        KernelTests(device),
        KernelFitting(device, tile_bytes),
    )
    return Backend(
        name, description, tile_bytes, *steps, KernelRounds(device), release=device.release
    )
