"""Files to values in world RAS, and back. Each format's library is imported only when a file needs it."""
