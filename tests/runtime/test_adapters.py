import numpy as np

from edge_clad.runtime.graphs import load_adapter, save_adapter


def test_an_adapter_comes_back_within_its_steps_in_far_fewer_bytes():
    rng = np.random.default_rng(0)
    adapter = {name: rng.normal(0, (0.01, 1, 50, 0), (2000, 4)).astype(np.float32) for name in ("fine", "coarse")}
    adapter["small"] = rng.normal(size=(3, 3)).astype(np.float32)
    loaded = load_adapter(data := save_adapter(adapter, {"coarse": 0.5 * adapter["coarse"].std(0)}))
    assert loaded.keys() == adapter.keys() and np.array_equal(loaded["small"], adapter["small"])
    for name, most in (("fine", 0.02), ("coarse", 0.26)):
        assert (np.abs(loaded[name] - adapter[name]) <= most * adapter[name].std(0)).all()
    assert len(data) < 0.8 * (adapter["fine"].size + adapter["coarse"].size)
