"""The detectors, by the name that the setting `detector` gives them."""

from edge_clad.detectors.features.detector import FeatureDetector
from edge_clad.detectors.interface import Detector
from edge_clad.detectors.pixels.detector import PixelDetector
from edge_clad.detectors.template.detector import TemplateDetector
from edge_clad.errors import EdgeCladError
from edge_clad.settings import Settings

DETECTORS: dict[str, type[Detector]] = {
    "features": FeatureDetector,
    "pixels": PixelDetector,
    "template": TemplateDetector,
}


def detector_for(settings: Settings) -> Detector:
    if settings.detector not in DETECTORS:
        raise EdgeCladError(f"detector cannot be {settings.detector!r}: choose from {', '.join(DETECTORS)}")
    if settings.detector == "template" and settings.pix2pix_as_published:
        return PixelDetector(settings)  # The paper has no template.
    return DETECTORS[settings.detector](settings)
