"""Model directories, the shipped weights and ONNX Runtime sessions."""
