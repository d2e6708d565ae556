"""anomalib's side of the comparison. Runs in the peers' venv, so it imports nothing of edge-clad.

    anomalib_runner.py learn MODEL PRODUCT_FOLDER OUT   OUT.npz (test maps and scores) and OUT.onnx
    anomalib_runner.py learn MODEL PRODUCT_FOLDER OUT N OUT.npz, from N photos as benchmarks.verdicts first draws them
    anomalib_runner.py time GRAPH RUNTIME PHOTOS        one JSON object of timings on stdout

The models are anomalib's own modules with its default settings. Lightning is left out, and photos
are resized with OpenCV: both only make the peers faster.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then uses its stub.

import cv2
import numpy as np

SIDE_PX = 256
THREADS = len(os.sched_getaffinity(0))


def preprocess(bgr: Any, side_px: int = SIDE_PX) -> Any:
    while min(bgr.shape[:2]) >= 2 * side_px:
        bgr = cv2.resize(bgr, None, fx=0.5, fy=0.5)
    rgb = cv2.resize(bgr, (side_px, side_px), interpolation=cv2.INTER_AREA)[..., ::-1].transpose(2, 0, 1)
    mean, deviation = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32)[..., None, None]
    return np.ascontiguousarray((rgb - mean) / deviation)[None]


def learn(name: str, folder: str, out: str, photos: str | None = None) -> None:
    started = time.perf_counter()
    import torch
    from anomalib.models.image.anomaly_dino.torch_model import AnomalyDINOModel
    from anomalib.models.image.padim.torch_model import PadimModel
    from anomalib.models.image.patchcore.torch_model import PatchcoreModel

    side_px = 252 if name == "anomalydino" else SIDE_PX

    def batches(paths: list[Path]) -> Any:
        for start in range(0, len(paths), 8):
            yield torch.from_numpy(
                np.concatenate([preprocess(cv2.imread(str(p)), side_px) for p in paths[start : start + 8]])
            )

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = {
        "padim": PadimModel,
        "patchcore": lambda: PatchcoreModel(["layer2", "layer3"]),
        "anomalydino": AnomalyDINOModel,
    }[name]()
    good = sorted(Path(folder).glob("train/good/*"))
    if photos:
        good = [good[index] for index in np.random.default_rng(0).permutation(len(good))[: int(photos)]]
    for batch in batches(good):
        model(batch)
    model.subsample_embedding(0.1 if photos else 0.01) if name == "patchcore" else model.fit()
    learn_s, peak_bytes = (time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
    model.eval()
    paths = sorted(Path(folder).glob("test/*/*"))
    results = [model(batch) for batch in batches(paths)]
    np.savez(
        f"{out}.npz",
        names=[f"{path.parent.name}/{path.name}" for path in paths],
        maps=torch.cat([result.anomaly_map[:, 0] for result in results]),
        scores=torch.cat([result.pred_score.flatten() for result in results]),
        learn_s=learn_s,
        peak_bytes=peak_bytes,
    )
    if photos:
        return
    torch.onnx.export(
        model.eval(), (torch.zeros(1, 3, SIDE_PX, SIDE_PX),), f"{out}.onnx", opset_version=17, dynamo=False
    )


def open_graph(graph: str, runtime: str) -> Callable[[Any], list[Any]]:
    if runtime == "openvino":
        import openvino

        compiled = openvino.compile_model(
            graph, "CPU", {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": THREADS}
        )
        return lambda batch: list(compiled(batch).values())
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})


def time_graph(graph: str, runtime: str, photos: str, rounds: str) -> None:
    run = open_graph(graph, runtime)
    timings: dict[str, list[float]] = {"decoded_ms": [], "file_ms": []}
    for path in sorted(Path(photos).glob("*.png")) * (int(rounds) + 1):
        opened = time.perf_counter()
        image = cv2.imread(str(path))
        decoded = time.perf_counter()
        anomaly_map = max(run(preprocess(image)), key=np.size)[0, 0]
        cv2.resize(anomaly_map, image.shape[1::-1])
        done = time.perf_counter()
        timings["decoded_ms"].append((done - decoded) * 1e3)
        timings["file_ms"].append((done - opened) * 1e3)
    warm_up = len(timings["file_ms"]) // (int(rounds) + 1)
    print(json.dumps({key: values[warm_up:] for key, values in timings.items()}))


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"learn": learn, "time": time_graph}
    commands[sys.argv[1]](*sys.argv[2:])
