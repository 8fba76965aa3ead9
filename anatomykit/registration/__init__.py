"""Rigid registration of two images from a k-means estimate of their tilt (Chen, Hou, Liu and Lei)."""
