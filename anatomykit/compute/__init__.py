"""Device choice, progress, and the primitives that differ between NumPy and CuPy."""
