"""What the .onnxtxt files read by a name in capitals. Filters and limits are measured on the station's own code."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from edge_clad.inference import framing as cutting
from edge_clad.inference.framing import Framing
from edge_clad.inference.standalone.assembly import Constants
from edge_clad.inference.thresholds import threshold_of
from edge_clad.parts import Locator, background, blobs, pose, shape
from edge_clad.parts import locator as locating
from edge_clad.parts.background import Background, Difference, Limits
from edge_clad.parts.frame import Array, rigid, zoom
from edge_clad.parts.pose import Template
from edge_clad.parts.shape import ShapeModel
from edge_clad.storage.manifest import ReadBlob

# The part is first looked for in a view with pixels this many times the template's.
_ROUGHNESS = 4
# The pose is refined from so many angles, and a convex hull is tested in so many directions.
_ANGLES = 48
# As a multiple of the threshold.
_NO_PART_SCORE = 2


def constants_of(framing: Framing, read: ReadBlob) -> Constants:
    product, one = framing.product, np.ones((1, 1))
    constants = {
        "TRUE": True,
        "VIEW_GRID": (*framing.detector.view_grid, 1),
        "PATCH_PX": framing.detector.patch_px,
        "FOOTPRINT": one if framing.footprint is None else framing.footprint,
        "FRAME_MASK": _picture(one if framing.frame_mask is None else framing.frame_mask),
        "TYPICAL_SCORE": float(product.typical_score),
        "TOP_SHARE": product.top_share,
    }
    if not (product.located and (locator := framing.locator)):
        return constants
    outline = ShapeModel.from_bytes(read(product.located.shape))
    return {
        **constants,
        **_geometry(),
        **_scenes(locator),
        **_search(locator),
        **_alignment(locator.appearance.template),
        **_cut(framing, locator, product.located.view_shape),
        **_outline(outline, product.located.shape_gain / product.typical_score),
        "NO_PART_SCORE": _NO_PART_SCORE * threshold_of(product),
    }


def _geometry() -> Constants:
    def changes(*transforms: Array) -> Array:
        return np.dstack([each - np.eye(3) for each in transforms])

    shifting = changes(rigid(1, 0), rigid(0, 1))
    by_cosine, by_sine = np.diag([1, 1, 0]), np.array([[0, -1, 0], [1, 0, 0], [0, 0, 0]])
    return {
        "IDENTITY": np.eye(3),
        "ZOOMING": changes(zoom(2, 1), zoom(1, 2)),
        "SHIFTING": shifting,
        "MOVING": np.dstack([shifting, by_cosine, by_sine]),
        "ONE_PIXEL": np.ones((1, 1, 1, 1)),
    }


def _scenes(locator: Locator) -> Constants:
    """Each with a row for each of the learned backgrounds, whose pictures are padded to one shape."""
    scenes = locator.backgrounds
    size = np.max([each.seen.shape for each in scenes], axis=0)

    def pictures(of: Callable[[Background], Array], border: int = cv2.BORDER_REPLICATE) -> Array:
        spare = [(size - each.seen.shape).tolist() for each in scenes]
        pairs = zip(scenes, spare, strict=True)
        return np.array([_picture(cv2.copyMakeBorder(of(each), 0, y, 0, x, border)) for each, (y, x) in pairs])

    def allowed(each: Background) -> Array:
        return 5 + 0.06 * each.picture.mean(axis=2) + 0.5 * each.coarse.lightness + 0.5 * each._layers[..., 3]

    rows, columns = background._cell_shape(tuple(size))
    most_gain = math.log(background._MOST_GAIN)
    return {
        "SCENES": len(scenes),
        "LAYERS": pictures(lambda each: each._layers),
        "SEEN": pictures(lambda each: each.seen, cv2.BORDER_CONSTANT),
        "ALLOWED": pictures(allowed),
        "LEARNED_EXTENTS": np.array([each.frame_px[::-1] for each in scenes], float),
        "LAYER_STEPS": [2.0 * each.step for each in scenes],
        "TEMPLATE_STEPS": [locator.step * each.scale for each in scenes],
        "AXES": [each._axes[..., None, None] for each in scenes],
        "LIMITS": [_limits(each.fine) for each in scenes],
        "SLACK_COUNTS": np.reshape([1, 1, 0.5, 1], (4, 1, 1, 1)),
        "BLACK_LEVEL": background._DARK / 2,
        "MOST_TINT": math.log(background._MOST_TINT),
        "GAINS": np.arange(-most_gain, most_gain, 0.02).reshape(-1, 1, 1, 1),
        "QUADRATIC": _picture(background._quadratic_terms(rows, columns).reshape(rows, columns, -1)),
        "RIDGE": 0.002 * rows * columns * np.eye(6),
    }


def _limits(limits: Limits) -> Array:
    """For each level of the background: how much lighter, darker and other in colour it may be, and how deep a dip."""
    level, nothing, plain = np.arange(256.0), np.zeros(256), limits._replace(rim=math.inf)
    unit_changes = ((nothing + 1, nothing), (nothing - 1, nothing), (nothing, nothing + 1))
    allowed = [1 / Difference(*change, level, nothing).contrast(plain) for change in unit_changes]
    return np.array([*allowed, np.maximum(1 + 0.03 * level, limits.rim)])


def _search(locator: Locator) -> Constants:
    least, usual, most = locator.appearance.areas
    # The fullest place of a lopsided part is not its middle, so the window leaves room.
    middle = math.ceil(0.75 * math.hypot(*locator.usual.shape))
    distances = np.hypot(*(np.indices((2 * middle + 1,) * 2) - middle))
    radius = math.ceil(max(math.sqrt(usual), max(locator.usual.shape) / 2) / _ROUGHNESS)
    cone = 1 - np.hypot(*(np.indices((2 * radius + 1,) * 2) - radius)) / radius
    return {
        "ROUGHNESS": float(_ROUGHNESS),
        "PART_SIZED": _picture(np.sqrt(cone.clip(0))),
        "WINDOW_MIDDLE": float(middle - _ROUGHNESS // 2),
        "WINDOW_PLACES": _picture(_places(distances.shape)),
        "WINDOW_NEARNESS": _picture(1 / (1 + np.square(2 * distances / middle))),
        "WINDOW_RIM": _picture(distances >= middle),
        "CLOSING": _neighbours(blobs._ROUND),
        "REACH": _picture(locator._reach),
        "USUAL": _picture(locator.usual),
        "LEAST_AREA": locating._LEAST_AREA * least,
        "MOST_AREA": locating._MOST_AREA * most,
        "PIECE_AREA": 0.85 * least,
        "PIECES_AREA": 1.2 * most,
        "MOST_OUTSIDE": 0.06 if locator.appearance.contact else 0.02,
        "HAS_POSE": bool(locator.has_pose),
    }


def _alignment(template: Template) -> Constants:
    def table(points: pose._Points) -> Array:
        slopes = points.slopes.T.reshape(-1, 4, 3)
        columns = (
            *(points.at, np.ones(len(slopes)), points.values, points.weights),
            *(np.tile(points.channels, (len(slopes), 1)), slopes, slopes.transpose(0, 2, 1) @ slopes),
        )
        return np.hstack([each.reshape(len(slopes), -1) for each in columns])

    habit = template.habit or 0
    everywhere = [_places(template.weight.shape) - template.centre, np.ones_like(template.weight)]
    return {
        "TURNS": [rigid(0, 0, habit + index * math.tau / _ANGLES) for index in range(_ANGLES)],
        "FROM_CROP": rigid(*-np.array(template.centre)),
        "NEIGHBOURS": _neighbours(np.ones((3, 3))),
        "EDGE_WEIGHT": pose._EDGE_WEIGHT,
        "PATTERN_AXES": 0.25 * np.array([[0.58, 0.58, 0.58], [0.8, -0.25, -0.55]])[..., None, None],
        "FEATURE_BLUR": _picture(_kernel_of(lambda each: cv2.GaussianBlur(each, (5, 5), 0.9))),
        "ROUGH_BLUR": _picture(_kernel_of(pose._blurred)),
        "ROUGH_POINTS": table(template._stages[0]),
        "FINE_POINTS": table(template._stages[1]),
        "ALL_POINTS": np.dstack([*everywhere, template.mean, template.weight]).reshape(-1, 8),
        "DAMPING": pose._DAMPING,
        "HABIT": rigid(0, 0, habit) * (1, 0, 0) * (template.habit is not None),
        "HABIT_COSINE": math.cos(pose.HABIT_RADIANS),
        "HABIT_DISCOUNT": pose._HABIT_DISCOUNT,
    }


def _cut(framing: Framing, locator: Locator, view_shape: tuple[int, int]) -> Constants:
    def to_template(size: tuple[int, int]) -> Array:
        return zoom(*np.divide(locator.size_px, size)[::-1] / locator.step)

    mask_shape, part_mask = (view_shape[0] // 2, view_shape[1] // 2), framing.unmasked(None)
    footprint = cv2.resize(np.asarray(framing.footprint), mask_shape[::-1], interpolation=cv2.INTER_NEAREST)
    return {
        "VIEW_SHAPE": view_shape,
        "FROM_VIEW": to_template(view_shape),
        "VIEW_STEP": math.sqrt(np.linalg.det(to_template(view_shape))),
        "FROM_MASK": to_template(mask_shape),
        "PART_MASK": _picture(np.ones(mask_shape) if part_mask is None else part_mask),
        "FINE_FOOTPRINT": _picture(footprint),
        "DUST": _neighbours(cutting._disc(locator.usual, cutting._SPECK)),
        "DEEPEST_SHADOW": cutting._DEEPEST_SHADOW,
        "KEPT": _neighbours(cutting._disc(locator.usual, cutting._KEPT)),
        "SMOOTHED": _neighbours(cutting._disc(locator.usual, cutting._SMOOTHED)),
        "FIVE_BY_FIVE": _neighbours(np.ones((5, 5))),
        "SOFTENING": _picture(_kernel_of(lambda each: cv2.GaussianBlur(each, (3, 3), 0))),
    }


def _outline(model: ShapeModel, gain: float) -> Constants:
    angles = np.arange(_ANGLES) * math.tau / _ANGLES
    return {
        "SHAPE_MEAN": _picture(model.mean),
        "SHAPE_SPREAD": _picture(model.spread),
        "SHAPE_BLUR": _picture(_kernel_of(shape._blurred)),
        "SPECK": _neighbours(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))),
        "EXTRA_COUNTS": shape._EXTRA_COUNTS,
        "DENT_SPREAD": model.dent_spread or math.inf,
        "LOG_AREA": model.log_area[0],
        "LOG_AREA_SPREAD": model.log_area[1],
        "SHAPE_GAIN": gain,
        "CROP_PLACES": _picture(_places(model.mean.shape)),
        "DIRECTIONS": np.column_stack([np.cos(angles), np.sin(angles)])[..., None, None],
    }


def _picture(layers: Array) -> Array:
    return np.atleast_3d(layers).transpose(2, 0, 1)[None].astype(np.float32)


def _places(size: tuple[int, ...]) -> Array:
    """The x and y of each pixel."""
    return np.dstack(list(np.indices(size)[::-1]))


def _kernel_of(blur: Callable[[Array], Array]) -> Array:
    """What a filter makes of one pixel."""
    impulse = np.pad(np.ones((1, 1), np.float32), 31)
    response = blur(impulse)
    return response[np.ix_(response.any(axis=1), response.any(axis=0))]


def _neighbours(element: Array) -> Array:
    """A kernel for each pixel of a structuring element."""
    return np.eye(element.size)[element.ravel() > 0].reshape(-1, 1, *element.shape)
