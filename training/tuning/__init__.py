"""What validation items decide: scores, calibration and thresholds."""
