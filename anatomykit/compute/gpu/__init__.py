"""The GPU side of the primitives. Importing a module of this package imports CuPy."""
