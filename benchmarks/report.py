"""Write the tables and figures of the docs from the raw results."""

from collections.abc import Mapping
from functools import partial
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from benchmarks import line_tables
from benchmarks.life import tables as life_tables
from benchmarks.markdown import Rows, filled, megabytes
from benchmarks.measure import RESULTS, ROOT, load
from benchmarks.papers import preset
from benchmarks.papers.figures import draw_figures
from benchmarks.papers.results import Results
from benchmarks.papers.tables import lengths, tables

DOCS = ROOT / "docs"
PRESETS = ("fast", "balanced", "accurate")
HELD_OUT = ("bottle", "toothbrush", "zipper")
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


def shares(scores: dict[str, Any]) -> list[float]:
    return [scores["false_rejects"] / scores["good"], scores["missed_defects"] / scores["defective"]]


def draws(name: str) -> list[dict[str, Any]]:
    return [draw["overall"] for draw in load(name)["draws"]]


def cost(run: dict[str, Any]) -> str:
    return f"{run['seconds']:.0f} s, {run['peak_bytes'] / 1e9:.1f} GB"


def headline() -> Rows:
    yield "", "False rejects", "Missed defects", "Image AUROC", "Pixel F1", "Inspect", "Learn a product"
    for name in (*PRESETS, *PEERS):
        scores, step = (
            overall(name),
            load("peers")[name] if name in PEERS else load("learning")["learns"][f"{name}-200"],
        )
        yield (
            f"anomalib's {PEERS[name]}" if name in PEERS else f"`{name}`",
            *(["no threshold"] * 2 if name in PEERS else (f"{share:.1%}" for share in shares(scores))),
            *map(scores.get, ("image_auroc", "pixel_f1")),
            f"{timing(name)['median_ms']:.0f} ms",
            cost(step),
        )
        if name == "balanced":
            few = draws("few-20")
            rates = (f"{fmean(each):.1%}" for each in zip(*map(shares, few), strict=True))
            measures = (fmean(each[key] for each in few) for key in ("image_auroc", "pixel_f1"))
            yield "`balanced`, from 20 photos", *rates, *measures, "", cost(load("learning")["learns"]["balanced-20"])


def few() -> Rows:
    yield "", "Photos", "False rejects", "Missed defects", "Image AUROC"
    for photos in (20, 5):
        runs = draws(f"few-{photos:02}")
        rates, aurocs = list(zip(*map(shares, runs), strict=True)), [run["image_auroc"] for run in runs]
        yield "`balanced`", photos, *(f"{fmean(each):.1%}" for each in rates), fmean(aurocs)
        if len(runs) > 1:
            yield (
                f"`balanced`, the worst of {len(runs)} draws",
                photos,
                *(f"{max(each):.1%}" for each in rates),
                min(aurocs),
            )
        if photos == 20:
            firsts = {
                "`balanced`": "few-20",
                "`balanced` without the inpainter": "few-20-drafts",
                "`accurate`": "few-20-accurate",
            }
            for title, name in firsts.items():
                first = draws(name)[0]
                yield (
                    f"{title}, the first draw",
                    photos,
                    *(f"{share:.1%}" for share in shares(first)),
                    first["image_auroc"],
                )
        for name, title in (("anomalydino", "AnomalyDINO"), ("patchcore", "PatchCore")):
            scores = load("peers-few")[f"{name}-{photos}"]
            yield title, photos, *(f"{share:.1%}" for share in shares(scores)), scores["image_auroc"]


def pooled(tasks: list[dict[str, Any]]) -> dict[str, Any]:
    counts = {key: sum(each[key] for each in tasks) for key in ("false_rejects", "good", "missed_defects", "defective")}
    return counts | {"image_auroc": fmean(each["image_auroc"] for each in tasks)}


def verdict_rows(rows: Mapping[str, dict[str, Any]]) -> Rows:
    yield "", "False rejects", "Missed defects", "Image AUROC"
    for title, scores in rows.items():
        yield title, *errors(scores), scores["image_auroc"]


def held_out() -> Rows:
    runs = {"all photos": load("balanced")["tasks"]}
    runs["20 photos, three draws"] = [task for draw in load("few-20")["draws"] for task in draw["tasks"]]
    groups = {"Held out": True, "Used in tuning": False}
    return verdict_rows(
        {
            f"{group}, {title}": pooled([each for each in tasks if (each["task"] in HELD_OUT) == is_held_out])
            for title, tasks in runs.items()
            for group, is_held_out in groups.items()
        }
    )


def others() -> Rows:
    (parts,), (tile,) = load("parts")["draws"], draws("balanced-tile")
    rows = {each["task"]: each for each in parts["tasks"]}
    return verdict_rows(rows | {"these three together": parts["overall"], "magnetic_tile": tile})


def bad_parts() -> Rows:
    titles = {
        "few-20-defects": "The stream, from 20 good photos and 5 given to `--defects`",
        "capsule-clean": "100 good capsules",
        "capsule-unmarked": "95 good capsules and 5 bad ones, unmarked",
    }
    return verdict_rows({title: pooled(draws(name)) for name, title in titles.items()})


def rates() -> Rows:
    titles = {"balanced": "all photos", "few-20": "20 photos"}
    yield "Rate asked for", *(f"{what}, {title}" for title in titles.values() for what in ("False rejects", "Missed"))
    for rate in load("balanced-evidence")["rates"]:
        yield (
            f"{float(rate):.1%}",
            *(cell for name in titles for cell in errors(load(f"{name}-evidence")["rates"][rate])),
        )


def evidence() -> Rows:
    runs = {"few-20": "Stream from 20 photos", "parts": "The three parts"}
    rows = {
        f"{title}: {name}": scores
        for run, title in runs.items()
        for name, scores in load(f"{run}-evidence")["evidence"].items()
    }
    return verdict_rows(rows)


def alterations() -> Rows:
    yield "Twenty good capsules", "Should", "Pass", "Reasons for the rest"
    for kind, should in (("harmless", "pass"), ("harmful", "fail")):
        for name, counts in load("alterations")[kind].items():
            reasons = ", ".join(f"{count} `{reason}`" for reason, count in counts.items() if reason != "good")
            yield name, should, counts.get("good", 0), reasons


def belts() -> Rows:
    yield "", "False rejects", "Missed defects", "Empty belts passed"
    runs = load("belt")["verdicts"]
    total = {key: sum(run[key] for run in runs.values()) for key in next(iter(runs.values()))}
    for name, run in (runs | {"all": total}).items():
        scores = run | {"missed_defects": run["missed"], "defective": run["bad"]}
        yield name.rpartition("/")[2], *errors(scores), run["empty_passed"]


def finding() -> Rows:
    runs = load("belt")["finding"].values()
    yield "Parts", "Found whole", "Invented"
    counts = (sum(run[key] for run in runs) for key in ("parts", "found", "invented"))
    yield [f"{count:,}" for count in counts]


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


def verdicts() -> Rows:
    yield "", "False rejects", "Missed defects", "Recognised"
    for name in PRESETS:
        scores = overall(name)
        yield f"`{name}`", *errors(scores), f"{scores['recognised']} of {scores['good'] + scores['defective']}"


def forgetting() -> Rows:
    yield "", "Forgetting", "Flips", "On the newest network", "Models for seven", "Most replay bytes"
    for name in PRESETS:
        run = load(name)
        yield (
            f"`{name}`",
            f"{run['forgetting']:.1%}",
            f"{run['flips']:.1%}",
            f"{run['on_newest_network']} of {len(run['tasks'])}",
            f"{run['model_bytes'] / 1e6:.1f} MB",
            f"{max(step['replay_bytes'] for step in run['steps']):,}",
        )


def latency() -> Rows:
    yield "", "Median", "p99", "From the file", "Speed against PaDiM", "Speed against PatchCore"
    titles = PEERS | {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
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


def learning() -> Rows:
    result = load("learning")
    runs = {"`{}`, {} photos".format(*name.split("-", 1)): run for name, run in result["learns"].items()}
    runs["`balanced`, 200 photos of a second product"] = result["second"]
    runs |= {f"`correct --as {verdict}`": result[f"correct_{verdict}"] for verdict in ("good", "defect")}
    runs |= {"`demo`": result["demo"]} | {title: load("peers")[name] for name, title in PEERS.items()}
    yield "", "Time", "Peak memory"
    for title, run in runs.items():
        yield title, f"{run['seconds']:.1f} s", megabytes(run["peak_bytes"])


def stages() -> Rows:
    runs = {name: load("learning")["learns"][name]["stages"] for name in ("balanced-200", "balanced-20", "fast-200")}
    yield "Stage", *("`{}`, {} photos".format(*name.split("-")) for name in runs)
    long = [stage for stage, seconds in runs["balanced-200"].items() if seconds >= 0.4]
    for stage in long:
        yield stage, *(f"{run[stage]:.1f} s" for run in runs.values())
    yield "All others", *(f"{sum(run[stage] for stage in run.keys() - long):.1f} s" for run in runs.values())


TABLES = {
    each.__name__: each for each in (accuracy, products, verdicts, forgetting, latency, command, learning, stages)
}
TABLES |= {each.__name__: each for each in (few, held_out, others, bad_parts, rates, evidence, alterations)}
TABLES |= {each.__name__: each for each in (belts, finding, line_tables.serving)}
PAPERS = Results(RESULTS / "papers")
LONGER = [Results(folder) for folder in sorted(RESULTS.glob("papers-*"))]
PAGES = {
    ROOT / "README.md": {"headline": headline},
    DOCS / "benchmarks.md": TABLES,
    DOCS / "conveyor.md": {"conveyor": line_tables.conveyor, "soak": line_tables.soak},
    DOCS / "records.md": {"history": line_tables.history},
    DOCS / "scaling.md": life_tables.TABLES | {"ram": ram},
    DOCS / "papers.md": tables(PAPERS) | preset.TABLES | {"lengths": partial(lengths, [PAPERS, *LONGER])},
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
