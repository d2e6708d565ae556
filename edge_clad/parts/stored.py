"""A locator as a safetensors file. It holds the empty scenes and one mean template, and no photo."""

from collections.abc import Sequence

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from edge_clad.errors import StorageError
from edge_clad.parts.appearance import Appearance
from edge_clad.parts.background import Background, Limits
from edge_clad.parts.frame import Array
from edge_clad.parts.pose import Template

_TEMPLATE_LEVELS = 100


def pack(backgrounds: Sequence[Background], appearance: Appearance, step: float, dust: float) -> bytes:
    template = appearance.template
    tensors = {
        "template": (template.mean * _TEMPLATE_LEVELS).round().clip(-127, 127).astype(np.int8),
        "weight": _bytes_of(template.weight),
        "usual": _bytes_of(appearance.usual),
        "centre": np.array(template.centre),
        "habit": np.array([] if template.habit is None else [template.habit]),
        "usual_cost": np.array([template.usual_cost]),
        "has_pose": np.array([appearance.has_pose]),
        "areas": np.array(appearance.areas),
        "contact": np.array([appearance.contact]),
        "traits": appearance.traits,
        "step": np.array([step]),
        "dust": np.array([dust]),
    }
    for index, each in enumerate(backgrounds):
        tensors |= {
            f"{index}.picture": each.picture,
            f"{index}.seen": np.packbits(each.seen, axis=1),
            f"{index}.frame_px": np.array(each.frame_px, np.int64),
            f"{index}.step": np.array([each.step]),
            f"{index}.limits": np.array([each.coarse, each.fine]),
            f"{index}.scale": np.array([each.scale]),
            f"{index}.blemish": np.array([each.blemish]),
        }
    return save({name: np.ascontiguousarray(each) for name, each in tensors.items()})


def unpack(data: bytes) -> tuple[tuple[Background, ...], Appearance, float, float]:
    try:
        tensors = load(data)
        template = Template(
            tensors["template"] / np.float32(_TEMPLATE_LEVELS),
            tensors["weight"] / np.float32(255),
            tuple(tensors["centre"].tolist()),
            tensors["habit"].item() if tensors["habit"].size else None,
            tensors["usual_cost"].item(),
        )
        appearance = Appearance(
            template,
            tensors["has_pose"].item(),
            tensors["usual"] / np.float32(255),
            tuple(tensors["areas"].tolist()),
            tensors["contact"].item(),
            tensors["traits"],
        )
        count = sum(name.endswith(".picture") for name in tensors)
        backgrounds = tuple(_background(tensors, index) for index in range(max(1, count)))
        return backgrounds, appearance, tensors["step"].item(), tensors["dust"].item()
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise StorageError(f"a product's part finder is damaged ({error}): learn or import it again") from error


def _background(tensors: dict[str, Array], index: int) -> Background:
    picture, (coarse, fine) = tensors[f"{index}.picture"], tensors[f"{index}.limits"].tolist()
    return Background(
        picture,
        np.unpackbits(tensors[f"{index}.seen"], axis=1, count=picture.shape[1]),
        tuple(tensors[f"{index}.frame_px"].tolist()),
        tensors[f"{index}.step"].item(),
        Limits(*coarse),
        Limits(*fine),
        tensors[f"{index}.scale"].item(),
        tensors[f"{index}.blemish"].item(),
    )


def _bytes_of(shares: Array) -> Array:
    return (shares.clip(0, 1) * 255).round().astype(np.uint8)
