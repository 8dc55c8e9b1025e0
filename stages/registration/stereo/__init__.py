"""Cross-spectral stereo: disparity, warping to the guide's viewpoint, and occlusion filling."""
