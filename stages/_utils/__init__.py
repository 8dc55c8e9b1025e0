"""Compilation, threading, tiling and file helpers."""
