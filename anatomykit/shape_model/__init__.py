"""Statistical shape models: built from surfaces, and fitted to probe points."""
