"""A station's costs as a picture."""

from pathlib import Path

from matplotlib.figure import Figure

from edge_clad.diagnosis.profiling import Costs
from edge_clad.errors import EdgeCladError


def plot_costs(costs: Costs, path: Path) -> None:
    figure = Figure(figsize=(12, max(3.2, 1 + 0.3 * len(costs.products))), layout="constrained")
    figure.suptitle(f"Against the profile {costs.device}, measured on this machine", parse_math=False)
    stored, memory, latency = figure.subplots(1, 3)

    rows = range(len(costs.products))
    replay = [product.replay_bytes / 1e6 for product in costs.products]
    stored.barh(rows, replay, label="replay")
    stored.barh(rows, [product.model_bytes / 1e6 for product in costs.products], left=replay, label="own models")
    stored.set_yticks(rows, [product.name for product in costs.products], parse_math=False)
    stored.set(xlabel="Stored, MB")

    checks = [check for check in costs.checks if check.what.startswith("memory")]
    memory.barh([check.what.removeprefix("memory, ") for check in checks], [check.value / 1e6 for check in checks])
    memory.axvline((checks[0].limit or 0) / 1e6, color="red", label="budget")
    memory.set(xlabel="Peak memory, MB")

    stages = costs.inspecting.stages
    latency.barh([each.stage for each in stages], [each.p99_ms for each in stages], color="C1", label="p99")
    latency.barh([each.stage for each in stages], [each.p50_ms for each in stages], color="C0", label="p50")
    latency.set(xlabel="Latency, ms")
    for axes in figure.axes:
        axes.invert_yaxis()
        axes.legend()
    try:
        figure.savefig(path)
    except ValueError as error:
        raise EdgeCladError(f"cannot write {path}: {error}") from error
