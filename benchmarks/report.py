"""Write the tables and figures of the docs from the raw results."""

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from benchmarks.markdown import Rows, filled, megabytes
from benchmarks.measure import RESULTS, ROOT, load
from benchmarks.papers.figures import draw_figures
from benchmarks.papers.results import Results
from benchmarks.papers.tables import lengths, tables

DOCS = ROOT / "docs"
PRESETS = ("fast", "balanced", "accurate")
PEERS = {"padim": "PaDiM", "patchcore": "PatchCore"}


def pair(scores: dict[str, Any]) -> str:
    return f"{scores['pixel_f1']:.3f} / {scores['image_auroc']:.3f}"


def errors(scores: dict[str, Any]) -> list[str]:
    counts = ((scores["false_rejects"], scores["good"]), (scores["missed_defects"], scores["defective"]))
    return [f"{wrong} of {total} ({wrong / total:.1%})" for wrong, total in counts]


def timing(name: str) -> dict[str, Any]:
    """A peer's is that of its faster runtime."""
    runs = [run for key, run in load("latency").items() if key.split("/")[0] == name]
    return min(runs, key=lambda run: run["median_ms"])


def overall(name: str) -> dict[str, Any]:
    return (load("peers")[name] if name in PEERS else load(name))["overall"]


def headline() -> Rows:
    yield "", "Pixel F1", "Image AUROC", "Inspect", "Learn 209 photos", "Peak memory, learning"
    for name in (*PRESETS, *PEERS):
        steps = [load("peers")[name]] if name in PEERS else load(name)["steps"]
        yield (
            f"anomalib's {PEERS[name]}, a model each" if name in PEERS else f"`{name}`",
            *map(overall(name).get, ("pixel_f1", "image_auroc")),
            f"{timing(name)['median_ms']:.0f} ms",
            f"{steps[0]['seconds']:.0f} s",
            f"{max(step['peak_bytes'] for step in steps) / 1e9:.1f} GB",
        )


def accuracy() -> Rows:
    yield "", "Pixel F1", "Image AUROC", "Pixel AP", "AUPRO"
    for name in (*PRESETS, *PEERS):
        yield PEERS.get(name, f"`{name}`"), *map(overall(name).get, ("pixel_f1", "image_auroc", "pixel_ap", "aupro"))


def products() -> Rows:
    runs = {f"`{name}`": load(name)["tasks"] for name in PRESETS}
    runs |= {title: load("peers")[name]["tasks"] for name, title in PEERS.items()}
    yield "", *runs
    for row in zip(*runs.values(), strict=True):
        yield row[0]["task"], *map(pair, row)
    tile = [load(f"{name}-tile")["overall"] for name in PRESETS] + [
        load("peers")[name]["surfaces"][0] for name in PEERS
    ]
    yield "magnetic tile, alone", *map(pair, tile)


def verdicts() -> Rows:
    yield "", "False rejects", "Missed defects", "Recognised"
    for name in PRESETS:
        scores = overall(name)
        yield f"`{name}`", *errors(scores), f"{scores['recognised']} of {scores['good'] + scores['defective']}"


def forgetting() -> Rows:
    yield "", "Forgetting", "Flips", "On the newest network", "Replay alone: forgetting", "Replay alone: F1 / AUROC"
    for name in PRESETS:
        run, alone = load(name), load(f"{name}-unguarded")
        newest = f"{run['on_newest_network']} of {len(run['tasks'])}"
        yield (
            f"`{name}`",
            f"{run['forgetting']:.1%}",
            f"{run['flips']:.1%}",
            newest,
            f"{alone['forgetting']:.1%}",
            pair(alone),
        )


def latency() -> Rows:
    yield "", "Median", "p99", "From the file", "Speed against PaDiM", "Speed against PatchCore"
    titles = PEERS | {"efficientad": "EfficientAD-S", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
    for key, run in load("latency").items():
        if key != "machine":
            yield (
                ", ".join(titles.get(part, f"`{part}`") for part in key.split("/")),
                *(f"{run[figure]:.1f} ms" for figure in ("median_ms", "p99_ms", "file_ms")),
                *(f"{timing(peer)['median_ms'] / run['median_ms']:.2f}x" for peer in PEERS),
            )


def command() -> Rows:
    yield "", "One image, cold", "Against the bare imports", "Its peak memory", "200 images"
    for name in PRESETS:
        run = load("command")[name]
        yield (
            f"`{name}`",
            f"{run['cold_s']:.2f} s",
            f"{run['cold_s'] / run['imports_s']:.1f}x",
            megabytes(run["cold_peak_bytes"]),
            f"{run['folder_images_per_s']:.0f} a second",
        )


def ram() -> Rows:
    yield "", "Budget", "2,000 photos", "Then 12 MP photos", "Then 12 MP, `--tiles 8`"
    for name in (*PRESETS, "paper"):
        yield f"`{name}`", *(megabytes(load(f"ram-{name}")[key]) for key in ("budget_bytes", "many", "large", "tiled"))


def serving() -> Rows:
    run = load("serving-latency")
    yield f"`{run['preset']}`", "Median", "p99"
    for key, title in (
        ("direct", "`Station.inspect`"),
        ("http", "`POST /inspect`"),
        ("learning", "the same, during a `learn`"),
    ):
        yield title, *(f"{milliseconds:.1f} ms" for milliseconds in run[key])


def serving_memory() -> Rows:
    resident = load("serving-memory")["resident_bytes"]
    yield "After so many requests", *(f"{int(count):,}" for count in resident)
    yield "Resident memory", *map(megabytes, resident.values())


def relighting() -> Rows:
    yield "", "Light", "False rejects", "Missed defects"
    for when, lights in load("relighting").items():
        for light, scores in lights.items() if when != "machine" else ():
            yield when, light, *errors(scores)


def learning() -> Rows:
    yield "", "Bottle", "Median product", "Peak memory", "Models for seven", "Most replay bytes"
    for name in PRESETS:
        run = load(name)
        seconds, peaks, replay = (
            [step[key] for step in run["steps"]] for key in ("seconds", "peak_bytes", "replay_bytes")
        )
        yield (
            f"`{name}`",
            f"{seconds[0]:.0f} s",
            f"{median(seconds):.0f} s",
            megabytes(max(peaks)),
            f"{run['model_bytes'] / 1e6:.1f} MB",
            f"{max(replay):,}",
        )
    for name, title in PEERS.items():
        run = load("peers")[name]
        yield (
            title,
            f"{run['seconds']:.0f} s",
            "",
            megabytes(run["peak_bytes"]),
            f"7 x {megabytes(run['model_bytes'])}",
            "",
        )


def variants(pattern: str) -> Callable[[], Rows]:
    def rows() -> Rows:
        yield "Run", "Pixel F1", "Image AUROC", "False rejects", "Missed defects", "Forgetting"
        for path in sorted(RESULTS.glob(f"{pattern}.json")):
            run = load(path.stem)
            scores = run["overall"]
            yield (
                f"`{path.stem}`",
                scores["pixel_f1"],
                scores["image_auroc"],
                *errors(scores),
                f"{run['forgetting']:.1%}",
            )

    return rows


def growth() -> Rows:
    yield "Preset", "Job", "Time to learn", "Peak memory", "Result"
    for path in sorted(RESULTS.glob("growth-*.json")):
        _, experiment, preset = path.stem.split("-")
        for key, run in load(path.stem).items():
            if isinstance(run, dict) and "seconds" in run:
                job = {"products": f"the {key} product", "photos": f"{key} photos", "tiles": f"12 MP, `--tiles {key}`"}
                found = "{specks_caught} of 10 specks caught, {good_passed} of 10 good passed, {median_ms:.0f} ms each"
                outcome = found.format(**run) if experiment == "tiles" else ""
                yield f"`{preset}`", job[experiment], f"{run['seconds']:.1f} s", megabytes(run["peak_bytes"]), outcome


def corners(job: str, small: str, large: str) -> Rows:
    first, second = load("corners")[job]
    yield "", small, large
    for name in first:
        yield f"`{name}`", f"{first[name]:,.0f} ms", f"{second[name]:,.0f} ms"


def refusals() -> Rows:
    yield "", "Refused after"
    for name, elapsed_ms in load("corners")["refusals"].items():
        yield f"`{name}`", f"{elapsed_ms:,.0f} ms"


TABLES = {each.__name__: each for each in (accuracy, products, verdicts, forgetting, latency, command, learning)}
TABLES |= {each.__name__: each for each in (serving, serving_memory, relighting)}
TABLES |= {name: variants(f"{name}-*") for name in ("seed", "photos")}
PAPERS = Results(RESULTS / "papers")
SCALING: dict[str, Callable[[], Rows]] = {
    "images": partial(corners, "images", "1 image", "2,000 images"),
    "pixels": partial(corners, "pixels", "0.1 MP", "20 MP"),
    "products": partial(corners, "products", "1 product", "50 products in 79 MB"),
    **{each.__name__: each for each in (refusals, growth, ram)},
}
LONGER = [Results(folder) for folder in sorted(RESULTS.glob("papers-*"))]
PAGES = {
    ROOT / "README.md": {"headline": headline},
    DOCS / "benchmarks.md": TABLES,
    DOCS / "scaling.md": SCALING,
    DOCS / "papers.md": tables(PAPERS) | {"lengths": partial(lengths, [PAPERS, *LONGER])},
}


def plot() -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, (key, title) in zip(
        figure.subplots(1, 2), (("pixel_f1", "Pixel F1"), ("image_auroc", "Image AUROC")), strict=True
    ):
        for names, style, label in ((PRESETS, "o-", "edge-clad"), (PEERS, "s", "anomalib")):
            points = [(timing(name)["median_ms"], overall(name)[key]) for name in names]
            axes.plot(*zip(*points, strict=True), style, label=label)
            for name, point in zip(names, points, strict=True):
                axes.annotate(PEERS.get(name, name), point, xytext=(0, 6), textcoords="offset points", ha="center")
        axes.set(xlabel="Median latency on 2 cores, ms", ylabel=title)
        axes.margins(0.15)
        axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(DOCS / "accuracy-latency.png", dpi=110)


if __name__ == "__main__":
    for page, its_tables in PAGES.items():
        page.write_text(filled(page.read_text(), its_tables))
    draw_figures(PAPERS, DOCS / "papers")
    plot()
