"""Published guided upsampling methods, included for comparison."""
