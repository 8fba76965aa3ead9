"""Splitting a surface mesh into parts."""
