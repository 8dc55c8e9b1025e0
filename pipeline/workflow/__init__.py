"""The one-call entry points, composed of the public stages."""
