"""One writer per output format. Each raises OSError if a file cannot be written in full."""
