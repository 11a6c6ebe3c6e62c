"""One stream of events for callbacks, TensorBoard, Weights & Biases and MLflow."""
