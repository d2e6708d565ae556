"""A station's models, loaded on the first of the profile's providers that proves itself."""

import threading

from edge_clad.detectors.registry import detector_for
from edge_clad.devices.profiles import Precision, Profile, Provider
from edge_clad.errors import ProviderError
from edge_clad.inference.framing import Framing
from edge_clad.inference.reference import Reference
from edge_clad.inference.scoring import Scorer
from edge_clad.runtime.graphs import Encoder, Network
from edge_clad.runtime.providers import require_installed
from edge_clad.storage.manifest import Digest, Manifest, Models, ReadBlob


class Engine:
    """The graphs on one provider. It outlives changes to the station, since loading them is the dear part."""

    def __init__(
        self,
        encoder: Encoder,
        threads: int = 1,
        provider: Provider = "cpu",
        precision: Precision = "int8",
        reference: Reference | None = None,
        passed_over: tuple[str, ...] = (),
    ) -> None:
        self.encoder, self.provider, self.precision, self.passed_over = encoder, provider, precision, passed_over
        self._threads, self._reference = threads, reference
        self._networks: dict[Digest, Network] = {}
        self._scorers: dict[tuple[object, ...], Scorer] = {}
        self._lock = threading.Lock()

    def scorer(self, framing: Framing, read: ReadBlob) -> Scorer:
        """A product's models are read, and proved, when first needed."""
        product = framing.product
        with self._lock:
            if (key := product.scoring_models) not in self._scorers:
                if product.network not in self._networks:
                    self._networks[product.network] = Network(read(product.network), self._threads, self.provider)
                scorer = Scorer.load(framing, self._networks[product.network], read)
                if self._reference:
                    self._reference.check_score(scorer)
                self._scorers[key] = scorer
            return self._scorers[key]

    def prove(self, manifest: Manifest, read: ReadBlob) -> None:
        for product in manifest.products:
            self.scorer(Framing.load(product, detector_for(manifest.settings), read), read)

    def keep_only(self, manifest: Manifest) -> None:
        """Unload what its products no longer use."""
        networks, keys = manifest.inspection_blobs(), {product.scoring_models for product in manifest.products}
        with self._lock:
            self._networks = {digest: each for digest, each in self._networks.items() if digest in networks}
            self._scorers = {key: each for key, each in self._scorers.items() if key in keys}


def open_engine(manifest: Manifest, read: ReadBlob, profile: Profile, threads: int) -> Engine:
    models = manifest.require_models()
    # The int8 graph is made of operators that only the CPU has. If it is wrong there, float takes over.
    has_int8 = profile.precision == "int8" and models.encoder != models.float_encoder
    precisions: tuple[Precision, ...] = ("int8", "fp32") if has_int8 else ("fp32",)
    failures: list[str] = []
    for provider in profile.providers:
        for precision in precisions if provider == "cpu" else precisions[-1:]:
            try:
                encoder, reference = _proved_encoder(models, read, provider, precision, threads)
                engine = Engine(encoder, threads, provider, precision, reference, tuple(failures))
                if provider != "cpu":
                    engine.prove(manifest, read)  # Now, while there is still another provider to turn to.
            except ProviderError as error:
                failures.append(f"{provider}{' in int8' * (precision == 'int8')}: {error}")
            else:
                return engine
    raise ProviderError(f"no provider works ({'; '.join(failures)}): `edge-clad doctor` gives the remedy")


def _proved_encoder(
    models: Models, read: ReadBlob, provider: Provider, precision: Precision, threads: int
) -> tuple[Encoder, Reference | None]:
    require_installed(provider)  # Before the float encoder is read, which takes a while.
    reference = Reference.load(read(models.reference)) if models.reference else None
    if not reference and provider != "cpu":
        raise ProviderError("this station has no reference scores yet: the next `learn` or `import` adds them")
    encoder = Encoder(read(models.encoder if precision == "int8" else models.float_encoder), threads, provider)
    if reference:
        reference.check_encoder(encoder, precision)
    return encoder, reference
