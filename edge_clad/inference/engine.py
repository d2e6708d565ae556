"""A station's models, loaded on the first of the profile's providers that proves itself."""

import threading

from edge_clad.devices.profiles import Precision, Profile, Provider
from edge_clad.errors import ProviderError
from edge_clad.inference.graphs import Encoder, Network
from edge_clad.inference.providers import require_installed
from edge_clad.inference.reference import Reference
from edge_clad.inference.scoring import Scorer
from edge_clad.storage.manifest import Digest, Manifest, Models, Product, ReadBlob


class Backend:
    """The encoder on one provider. It outlives changes to the station, since loading it is the dear part."""

    def __init__(self, models: Models, read: ReadBlob, provider: Provider, precision: Precision, threads: int) -> None:
        require_installed(provider)  # Before the float encoder is read, which takes a while.
        self.provider, self.precision, self.threads = provider, precision, threads
        self.key = (models.encoder, models.reference)
        self.reference = Reference.load(read(models.reference)) if models.reference else None
        if not self.reference and provider != "cpu":
            raise ProviderError("this station has no reference scores yet: the next `learn` or `import` adds them")
        self.encoder = Encoder(read(models.encoder if precision == "int8" else models.float_encoder), threads, provider)
        if self.reference:
            self.reference.check_encoder(self.encoder, precision)


class Engine:
    """One state of a station's models. Each product's are read, and proved, when first needed."""

    def __init__(self, backend: Backend, read_blob: ReadBlob, passed_over: tuple[str, ...]) -> None:
        self.backend, self.read_blob, self.passed_over = backend, read_blob, passed_over
        self.networks: dict[Digest, Network] = {}
        self._scorers: dict[str, Scorer] = {}
        self._lock = threading.Lock()

    def scorer(self, product: Product) -> Scorer:
        with self._lock:
            if product.name not in self._scorers:
                self._scorers[product.name] = self._load(product)
            return self._scorers[product.name]

    def prove(self, manifest: Manifest) -> None:
        for product in manifest.products:
            self.scorer(product)

    def _load(self, product: Product) -> Scorer:
        backend, read = self.backend, self.read_blob
        if product.network not in self.networks:
            self.networks[product.network] = Network(read(product.network), backend.threads, backend.provider)
        scorer = Scorer.load(product, self.networks[product.network], read)
        if backend.reference:
            backend.reference.check_score(scorer.of_reference(backend.reference.features), product)
        return scorer


def open_engine(manifest: Manifest, read: ReadBlob, profile: Profile, threads: int, before: Engine | None) -> Engine:
    models = manifest.require_models()
    if before and before.backend.key == (models.encoder, models.reference):
        engine, in_use = Engine(before.backend, read, before.passed_over), manifest.inspection_blobs()
        engine.networks = {digest: network for digest, network in before.networks.copy().items() if digest in in_use}
        return engine
    # The int8 graph is made of operators that only the CPU has. If it is wrong there, float takes over.
    has_int8 = profile.precision == "int8" and models.encoder != models.float_encoder
    precisions: tuple[Precision, ...] = ("int8", "fp32") if has_int8 else ("fp32",)
    failures: list[str] = []
    for provider in profile.providers:
        for precision in precisions if provider == "cpu" else precisions[-1:]:
            try:
                engine = Engine(Backend(models, read, provider, precision, threads), read, tuple(failures))
                if provider != "cpu":
                    engine.prove(manifest)  # Now, while there is still another provider to turn to.
            except ProviderError as error:
                failures.append(f"{provider}{' in int8' * (precision == 'int8')}: {error}")
            else:
                return engine
    raise ProviderError(f"no provider works ({'; '.join(failures)}): `edge-clad doctor` gives the remedy")
