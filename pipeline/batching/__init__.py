"""Resumable processing of directories and time stacks."""
