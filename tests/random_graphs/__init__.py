"""Random valid graphs, compared with ONNX Runtime and shrunk; see docs/random-graphs.md."""
