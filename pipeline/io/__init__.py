"""File input and output. Values are rescaled only if the file or the caller specifies it."""

from .reading import READABLE_SUFFIXES, count_frames, read, read_image

__all__ = ["READABLE_SUFFIXES", "count_frames", "read", "read_image"]
