"""The upsampling methods."""
