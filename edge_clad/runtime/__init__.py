"""ONNX Runtime: sessions on a chosen provider, and the two graphs that run in them."""
