"""Correction of sensor defects on the sensor's own grid."""
