"""MRML nodes to values and back, and their display. Values are copies, in world RAS, with parent transforms applied."""
