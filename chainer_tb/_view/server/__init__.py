"""A TensorBoard that opens on what matters, stays right, and ends with its owner."""
