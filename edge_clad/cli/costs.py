"""`edge-clad profile`, for people."""

from edge_clad.cli.terminal import say, show_table
from edge_clad.diagnosis.profiling import COMFORTABLE_SAMPLES, Costs
from edge_clad.sizes import format_size


def show_costs(costs: Costs) -> None:
    def amount(value: float | None, unit: str) -> str:
        return "none" if value is None else format_size(round(value)) if unit == "B" else f"{value:.1f} {unit}"

    own_bytes = sum(product.model_bytes for product in costs.products)
    show_table(
        ("Stored", "Samples", "Replay", "Models"),
        [
            *(
                (p.name, str(p.samples), format_size(p.replay_bytes), format_size(p.model_bytes))
                for p in costs.products
            ),
            ("(shared by all)", "", "", format_size(costs.model_bytes - own_bytes)),
            ("(spare: float backbone, checkpoint, undo)", "", "", format_size(costs.spare_model_bytes)),
        ],
    )
    say(f"The file on disk has {format_size(costs.file_bytes)}.")
    show_table(
        ("Stage", "p50", "p99"),
        ((each.stage, amount(each.p50_ms, "ms"), amount(each.p99_ms, "ms")) for each in costs.inspecting.stages),
    )
    say(
        f"{costs.inspecting.runs} runs on {costs.photos}, on this machine: {costs.provider}, {costs.threads} thread(s)."
    )
    show_table(
        (
            f"In {costs.budget_bytes:,} B",
            "A sample",
            "Samples",
            f"Products, {COMFORTABLE_SAMPLES} samples each",
            "At most",
        ),
        (
            (each.codec, format_size(each.sample_bytes), str(each.samples), str(each.products), str(each.most_products))
            for each in costs.capacity
        ),
    )
    show_table(
        (f"Against {costs.device}", "Here", "Limit", ""),
        (
            (each.what, amount(each.value, each.unit), amount(each.limit, each.unit), "fits" if each.fits else "OVER")
            for each in costs.checks
        ),
    )
