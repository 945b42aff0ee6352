"""Tables to `Dataset`."""
