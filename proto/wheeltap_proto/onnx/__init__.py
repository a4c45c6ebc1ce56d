"""As much of the ONNX format as an agent needs to check a graph."""
