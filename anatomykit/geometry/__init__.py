"""Meshes, clouds, images and rigid motion as immutable values on either device, in world RAS."""
