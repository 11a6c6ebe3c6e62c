"""Translates a policy's own JAX function into ONNX, so that no network is written a second time."""
