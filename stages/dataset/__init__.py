"""The Dataset contract and its accessors."""
