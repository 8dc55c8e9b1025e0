"""Training data: loading, augmentation and simulated measurements."""
