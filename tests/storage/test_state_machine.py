"""Any sequence of changes keeps the budget, and keeps the file near it."""

import shutil
import tempfile
from contextlib import suppress
from typing import get_args

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from edge_clad import BudgetError, Station
from edge_clad.replay.codecs import plain_codec
from edge_clad.replay.selection import gss_order, herding_order
from edge_clad.replay.store import ReplayStore
from edge_clad.settings import Settings, Shares
from edge_clad.storage.database import FILE_NAME, reading, writing
from edge_clad.storage.manifest import Models, Product
from edge_clad.training.run import Run

NAMES = st.sampled_from("abcd")
ORDERS = {"random": lambda rows: range(len(rows)), "herding": herding_order, "gss": gss_order}


class Store(RuleBasedStateMachine):
    @initialize(
        replay=st.sampled_from(["raw", "webp", "scale"]),
        selection=st.sampled_from(list(ORDERS)),
        shares=st.sampled_from(get_args(Shares)),
    )
    def start(self, replay, selection, shares):
        self.station = Station.open(tempfile.mkdtemp())
        self.seeded = Run.seeded(Settings(replay=replay, selection=selection, shares=shares), 0, 1)
        self.station.set(budget=60_000)

    def teardown(self):
        if hasattr(self, "station"):
            shutil.rmtree(self.station.home)

    @rule(task=NAMES, count=st.integers(2, 14), side=st.integers(8, 48), corrections=st.integers(0, 2))
    def learn(self, task, count, side, corrections):
        rng, chosen = self.seeded.rng, self.seeded.settings
        views = rng.integers(0, rng.integers(2, 256), (count + corrections + 2, side, side, 3), np.uint8)
        order = ORDERS[chosen.selection](views[:count].reshape(count, -1).astype(float))
        with suppress(BudgetError), writing(self.station.home) as stored:
            manifest, blob = stored.manifest(), stored.add_blob(rng.bytes(9000))
            store = ReplayStore(stored.all_samples(), manifest.budget_bytes, chosen)
            store = store.with_batch(task, views[list(order)], views[-2:], views[count:-2], plain_codec(chosen))
            parts = dict.fromkeys(("encoder", "float_encoder", "network", "checkpoint"), blob)
            manifest = manifest.model_copy(update={"models": Models(preset="fast", settings=chosen, **parts)})
            product = Product(name=task, tiles=1, network=blob, adapter=blob, good_scores={"a": 1.0})
            stored.save(manifest.with_products([product]), store.samples)

    @rule(budget=st.integers(0, 150_000))
    def set_budget(self, budget):
        with suppress(BudgetError):
            self.station.set(budget=budget)

    @rule(task=NAMES)
    def forget(self, task):
        if task in {each.name for each in self.station.status(prove=False).tasks}:
            self.station.forget(task)

    @precondition(lambda self: self.station.status(prove=False).can_roll_back)
    @rule()
    def roll_back(self):
        self.station.rollback()

    @invariant()
    def the_budget_holds_in_the_file_itself(self):
        with reading(self.station.home) as stored:
            manifest, samples, blobs = stored.manifest(), stored.all_samples(), stored.blob_sizes()
            assert stored.sample_sizes().keys() <= samples.keys()
            undo_bytes = stored.displaced_bytes()
        sizes = [undo_bytes] + [len(sample.data) for each in samples.values() for sample in each]
        assert sum(sizes) <= manifest.budget_bytes
        overhead = 0.01 * sum(blobs.values()) + 4096 * (len(sizes) + len(blobs)) + 2 * len(manifest.model_dump_json())
        assert (self.station.home / FILE_NAME).stat().st_size <= sum(sizes) + sum(blobs.values()) + overhead + 2**16


TestStore = Store.TestCase
TestStore.settings = settings(max_examples=20, stateful_step_count=15)
