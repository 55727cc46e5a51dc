"""A finished run made ready for others: its ONNX graph, its model card, and its upload."""
