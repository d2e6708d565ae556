"""What a change to the station did, in a sentence for quality staff."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from edge_clad.sizes import format_size

Value = str | float | None

_DONE = {
    "learn": "Learned {}",
    "correct good": "Corrected a part of {} as good",
    "correct defect": "Corrected a part of {} as a defect",
    "set": "Changed {}",
    "forget": "Removed {}",
    "rollback": "Undid the last change",
    "import": "Imported a bundle",
}
_MASKS = {"mask": "mask", "part_mask": "mask on the part"}


@dataclass(frozen=True)
class Difference:
    task: str | None
    name: str
    old: Value
    new: Value


def summary_of(action: str, task: str | None, differences: Sequence[Difference]) -> str:
    """It leaves out what only a program needs, such as the model's id."""
    done, details = _DONE[action].format(task or "the station"), []
    for owner in dict.fromkeys(each.task for each in differences):
        own = {each.name: each for each in differences if each.task == owner}
        if (photos := own.get("photos")) and photos.old is None:
            threshold = f"with the threshold {own['threshold'].new:.2f}"
            if owner == task:
                done += f" from {photos.new} photos, {threshold}"
            else:
                details.append(f"{owner} added, {threshold}")
        elif photos and photos.new is None:
            details += [f"{owner} removed"] * (owner != task)
        else:
            phrases = (_phrase(each.name, each.old, each.new) for each in own.values())
            details += [each if owner in (None, task) else f"{owner}'s {each}" for each in phrases if each]
    return f"{done}: {'; '.join(details)}." if details else f"{done}."


def _phrase(name: str, old: Any, new: Any) -> str | None:
    match name:
        case "photos" | "confirmed_defects":
            return f"{name.replace('_', ' ')} from {old} to {new}"
        case "threshold":
            digits = next((each for each in (2, 3, 4) if round(old, each) != round(new, each)), None)
            return f"threshold from {old:.{digits}f} to {new:.{digits}f}" if digits else None
        case "false_rejects" if new is None:
            return "threshold now set by hand"
        case "false_rejects":
            return f"false-reject rate from {'none' if old is None else f'{100 * old:g}%'} to {100 * new:g}%"
        case "budget_bytes" if old is not None:
            return f"replay budget from {format_size(old)} to {format_size(new)}"
        case "limit_bytes":
            before, after = ("none" if each is None else format_size(each) for each in (old, new))
            return f"limit on storage from {before} to {after}"
        case "mask" | "part_mask":
            return f"{_MASKS[name]} {'removed' if new is None else 'added' if old is None else 'changed'}"
    return None
