import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from transformers import AutoModel

from edge_clad import EdgeCladError, Station
from edge_clad.detectors.features import backbone, encoder_graph
from edge_clad.detectors.features.backbone import DEFAULT_REVISION, Backbone
from edge_clad.imaging.views import resize
from edge_clad.runtime.graphs import Encoder
from edge_clad.settings import DEFAULT_BACKBONE
from edge_clad.storage.database import reading
from edge_clad.training.export import require_parity
from tests.drawn import TINY, photos, unseen


def test_the_forward_pass_is_the_reference_implementations():
    view = resize(unseen(1), 224, 224)
    ours = Backbone(DEFAULT_BACKBONE, ((4, 6), (10,)), 224)
    pixels = (torch.tensor(view) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        hidden = AutoModel.from_pretrained(DEFAULT_BACKBONE, revision=DEFAULT_REVISION)(
            pixels.permute(2, 0, 1)[None], output_hidden_states=True
        )
    block = [F.layer_norm(tokens[0, 5:], [384], eps=1e-6) for tokens in hidden.hidden_states]
    expected = torch.cat([F.normalize(block[4] + block[6]), F.normalize(block[10])], 1)
    torch.testing.assert_close(ours.features(view, ours.registers(view)).view(256, -1), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(182, 182), (112, 294)])
def test_int8_stays_near_float_at_any_shape(station, shape):
    with reading(station.home) as stored:
        models = stored.manifest().models
        graphs = [stored.blob(digest) for digest in (models.encoder, models.float_encoder)]
    quick, exact = (Encoder(graph, 1)(resize(unseen(0), *shape)).features for graph in graphs)
    assert 0 < np.square(quick - exact).mean() < 0.1 * exact.var((1, 2)).mean()


def test_int8_is_not_used_where_it_does_not_hold(monkeypatch):
    monkeypatch.setattr(encoder_graph, "_WEIGHT_LIMIT", 1)
    station = Station.open()
    station.learn("gear", [photo[:300] for photo in photos(0, 5)], settings=TINY)
    assert station.status().precision == "fp32"
    assert station.inspect(unseen(0)[:300]).task == "gear"


@pytest.mark.parametrize("exported", [1.1, np.nan])
def test_an_export_that_differs_from_pytorch_is_refused(exported):
    with pytest.raises(EdgeCladError, match="differs from PyTorch"):
        require_parity("network", np.array([1, exported], np.float32), torch.ones(2))


def test_a_folder_serves_where_there_is_no_network(tmp_path, monkeypatch):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(hf_hub_download(DEFAULT_BACKBONE, name, revision=DEFAULT_REVISION), tmp_path)

    asked = []

    def offline(*_, revision):
        asked.append(revision)
        raise ConnectionError

    monkeypatch.setattr(backbone, "hf_hub_download", offline)
    monkeypatch.setattr(backbone, "try_to_load_from_cache", lambda *_, revision: asked.append(revision))
    with pytest.raises(EdgeCladError, match="--backbone"):
        Station.open().learn("gear", photos(0, 5), settings=TINY)
    assert asked == [DEFAULT_REVISION] * 2
    assert Station.open().learn("gear", photos(0, 5), settings=TINY, backbone=tmp_path).photos_used == 5
