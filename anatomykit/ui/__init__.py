"""The toolkit that builds the five panels: the only code that imports qt or ctk. Start at `panel.Panel`."""
