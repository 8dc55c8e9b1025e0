"""Registration from the images alone.

Homographies map guide pixels to infrared pixels. Points are (x, y), sizes are (width, height) and
shapes are (rows, columns).
"""
