"""DINOv2 with registers, cut short, in PyTorch. It is only run to build and check the ONNX encoder."""

import json
from collections.abc import Sequence
from pathlib import Path

import safetensors
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import Tensor

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels
from edge_clad.settings import DEFAULT_BACKBONE, PATCH_PX

EPSILON = 1e-6
DEFAULT_REVISION = "0d9846e56b43a21fa46d7f3f5070f0506a5795a9"
"""The commit of the default backbone that every published figure was measured with."""
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)

Affine = tuple[Tensor, Tensor]
"""A weight and a bias."""


class Block:
    """One transformer block, with its layer scales folded into the layers before them."""

    def __init__(self, file: safetensors.safe_open, index: int, heads: int) -> None:
        def affine(name: str, scale: str | None = None) -> Affine:
            weight, bias = (
                file.get_tensor(f"encoder.layer.{index}.{name}.{part}").float() for part in ("weight", "bias")
            )
            gain = file.get_tensor(f"encoder.layer.{index}.{scale}.lambda1") if scale else None
            return (weight, bias) if gain is None else (weight * gain[:, None], bias * gain)

        weights, biases = zip(
            *(affine(f"attention.attention.{name}") for name in ("query", "key", "value")), strict=True
        )
        self.heads = heads
        self.norm1, self.qkv = affine("norm1"), (torch.cat(weights), torch.cat(biases))
        self.mix = affine("attention.output.dense", "layer_scale1")
        self.norm2, self.expand, self.contract = (affine("norm2"), affine("mlp.fc1"), affine("mlp.fc2", "layer_scale2"))

    def project(self, tokens: Tensor) -> Tensor:
        """Each token's query, key and value, side by side."""
        return F.linear(F.layer_norm(tokens, tokens.shape[-1:], *self.norm1, EPSILON), *self.qkv)

    def __call__(self, tokens: Tensor, registers: Tensor) -> Tensor:
        """`registers` are projected tokens that are attended to, but not themselves updated."""
        projected = torch.cat([registers, self.project(tokens)])
        query, key, value = projected.view(1, len(projected), 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query[:, :, len(registers) :], key, value)
        tokens = tokens + F.linear(attended[0].transpose(0, 1).flatten(1), *self.mix)
        hidden = F.gelu(F.linear(F.layer_norm(tokens, tokens.shape[-1:], *self.norm2, EPSILON), *self.expand))
        return tokens + F.linear(hidden, *self.contract)


class Backbone:
    def __init__(self, source: str, groups: Sequence[Sequence[int]], side_px: int) -> None:
        """`groups` number the blocks, from 1, whose outputs are averaged into each part of the features."""
        config = json.loads(_fetch(source, "config.json").read_bytes())
        if (
            config.get("model_type") != "dinov2_with_registers"
            or config["use_swiglu_ffn"]
            or config["patch_size"] != PATCH_PX
        ):
            raise EdgeCladError(f"{source} is not a small, base or large DINOv2 with registers")
        depth = max(map(max, groups))
        if depth > config["num_hidden_layers"]:
            raise EdgeCladError(f"{source} has {config['num_hidden_layers']} blocks, and the settings ask for {depth}")
        self.groups = groups
        with safetensors.safe_open(_fetch(source, "model.safetensors"), "pt") as file:
            self.blocks = [Block(file, index, config["num_attention_heads"]) for index in range(depth)]
            kernel, bias, positions, class_token, registers = (
                file.get_tensor(f"embeddings.{name}").float()
                for name in (
                    "patch_embeddings.projection.weight",
                    "patch_embeddings.projection.bias",
                    "position_embeddings",
                    "cls_token",
                    "register_tokens",
                )
            )
        kernel = kernel.permute(0, 2, 3, 1) / torch.tensor(_IMAGENET_DEVIATION)
        self.embed: Affine = kernel.flatten(1), bias - (kernel * torch.tensor(_IMAGENET_MEAN)).sum((1, 2, 3))
        self._prefix = torch.cat([class_token[0] + positions[0, 0], registers[0]])
        trained_side = config["image_size"] // PATCH_PX
        table = positions[0, 1:].T.reshape(1, -1, trained_side, trained_side)
        self.positions = F.interpolate(table, side_px // PATCH_PX, mode="bicubic", antialias=True)

    def registers(self, view: Pixels) -> list[Tensor]:
        """What the class and register tokens offer to each block's attention, on this view."""
        tokens, projected = torch.cat([self._prefix, self._tokens(view)]), []
        for block in self.blocks:
            projected.append(block.project(tokens[: len(self._prefix)]))
            tokens = block(tokens, projected[-1][:0])
        return projected

    def features(self, view: Pixels, registers: Sequence[Tensor]) -> Tensor:
        """(1, rows, columns, channels). Given the view's own registers, this is DINOv2 exactly."""
        tokens, outputs = self._tokens(view), {}
        for number, (block, projected) in enumerate(zip(self.blocks, registers, strict=True), start=1):
            tokens = block(tokens, projected)
            outputs[number] = F.layer_norm(tokens, tokens.shape[-1:], eps=EPSILON)
        parts = [
            F.normalize(torch.stack([outputs[number] for number in group]).sum(0), dim=-1) for group in self.groups
        ]
        return torch.cat(parts, -1).view(1, view.shape[0] // PATCH_PX, view.shape[1] // PATCH_PX, -1)

    def _tokens(self, view: Pixels) -> Tensor:
        rows, columns = view.shape[0] // PATCH_PX, view.shape[1] // PATCH_PX
        patches = (
            torch.tensor(view).float().view(rows, PATCH_PX, columns, -1).transpose(1, 2).reshape(rows * columns, -1)
        )
        positions = F.interpolate(self.positions, (rows, columns), mode="bicubic")
        return F.linear(patches, *self.embed) + positions[0].flatten(1).T


def _fetch(source: str, name: str) -> Path:
    """A file of a folder, or of a hub model. What has been downloaded once needs no network."""
    if Path(source).is_dir():
        if not Path(source, name).is_file():
            raise EdgeCladError(f"the backbone folder {source} has no {name}")
        return Path(source, name)
    revision = DEFAULT_REVISION if source == DEFAULT_BACKBONE else None
    try:
        cached = try_to_load_from_cache(source, name, revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, name, revision=revision))
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        raise EdgeCladError(
            f"the backbone {source} is no folder, and did not download ({type(error).__name__}): with no network, "
            "copy its config.json and model.safetensors into a folder and give that as --backbone"
        ) from error
