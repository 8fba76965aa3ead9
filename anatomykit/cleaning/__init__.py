"""Removing outliers from a scanned point cloud."""
