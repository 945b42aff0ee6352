"""The command-line interface. Each command parses its options, calls the library and prints."""
