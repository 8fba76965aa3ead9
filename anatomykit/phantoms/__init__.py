"""Seeded example anatomy with known truth, in millimetres and world RAS."""
