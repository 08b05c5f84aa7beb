"""Live figures from the GPU and the engine."""
