"""The tables of the conveyor, the history and the three ways to ask for a verdict."""

from typing import Any

from benchmarks.markdown import Rows, megabytes
from benchmarks.measure import RESULTS, load

_BELTS = {"steady": "Steady", "learning": "While it learns", "overload": "Overloaded"}
_SEARCHES = {
    "serial": "One serial",
    "time": "The newest 50 of a shift",
    "lot": "The newest 50 of a lot",
    "rejects_of_a_product": "A product's newest 50 rejects",
    "counts_of_a_shift": "The counts of a shift, which has 28,800 results",
}


def _runs(*names: str) -> dict[str, Any]:
    """Those that have been run."""
    return {name: load(name) for name in names if (RESULTS / f"{name}.json").exists()}


def conveyor() -> Rows:
    runs = {title: run for name, title in _BELTS.items() for run in _runs(f"conveyor-{name}").values()}
    rows = {
        "Parts": "{parts:,}",
        "Parts a second": "{parts_a_second}",
        "Results": "{results:,}",
        "Each part once, in order": "{in_order}",
        "Rejected unjudged": "{skipped:,}",
        "Verdicts too late for the ejector": "{late_verdicts:,}",
        "Good parts called defective": "{good_parts_called_defect:,}",
        "Bad parts called good": "{bad_parts_called_good:,}",
        "Pass pulses for a bad or unjudged part": "{wrong_pass_pulses:,}",
        "Pulse against the time asked for, p99": "{pulse_error_ms[p99]:.1f} ms",
        "Pulse against the part's true arrival, p99": "{pulse_error_from_the_true_position_ms[p99]:.1f} ms",
        "Cores that the line used": "{cores_used:.1f}",
    }
    figures = [
        run | {"in_order": "yes" if run["each_once_in_order"] else "no", "skipped": run["verdicts"].get("skipped", 0)}
        for run in runs.values()
    ]
    yield "", *runs
    for title, cell in rows.items() if runs else ():
        yield title, *(cell.format(**each) for each in figures)


def soak() -> Rows:
    yield "", "Soak"
    for run in _runs("conveyor-soak").values():
        drop_outs, wrong, plc, mqtt = (run[key] for key in ("drop_outs", "wrong_passes", "plc", "mqtt"))
        yield "Parts", "{parts:,} in {seconds:.0f} s".format(**run)
        yield "Verdicts", "{good:,} good, {defect:,} defect, {error:,} error".format(**run["counts"])
        yield "Drop-outs", "camera {camera}, broker {broker}, PLC {plc}".format(**drop_outs)
        yield "Pass signals for a bad or unjudged part", "GPIO {gpio}, Modbus {modbus}, MQTT {mqtt}".format(**wrong)
        yield "Results in the history", f"{run['history_rows']:,}"
        yield "Results that the PLC read", "{read:,}, and it was told of {told_lost:,} lost".format(**plc)
        yield "Results that MQTT delivered", "{received:,}, with {told_lost:,} counted as lost".format(**mqtt)
        for title, key, shown in (("Memory", "resident_bytes", megabytes), ("Descriptors", "descriptors", str)):
            yield f"{title} after each fifth", ", ".join(map(shown, [*run[key].values()][1::2]))


def history() -> Rows:
    yield "", "Median", "Slowest"
    for run in _runs("history").values():
        for name, title in _SEARCHES.items():
            yield title, *(f"{run['searches'][name][key]:.1f} ms" for key in ("median_ms", "worst_ms"))
        yield "One `edge-clad history --serial`, with its start", f"{1000 * run['command_s']:.0f} ms", ""


def serving() -> Rows:
    yield "Frame", "Parts", "File", "Python", "HTTP", "The command"
    for frame in (frame for run in _runs("serving").values() for frame in run["frames"]):
        times = (
            "{median_ms:.0f} / {p99_ms:.0f} ms ({turns})".format(**frame[way]) for way in ("python", "http", "command")
        )
        yield frame["size"], frame["parts"], f"{frame['file_bytes'] / 1e6:.1f} MB", *times
