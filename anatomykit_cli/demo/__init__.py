"""`anatomykit demo`: all five modules on generated phantoms."""
