"""From a photo to a verdict, through exported ONNX graphs alone. Nothing here imports torch."""
