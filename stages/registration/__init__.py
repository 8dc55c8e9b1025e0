"""Registration of the infrared image to the guide."""
