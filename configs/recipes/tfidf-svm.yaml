# Shifat et al. (2024). Assumptions: a linear kernel, and the library's default settings.
architecture: svm
heads: hard

# Not in the paper. A temperature leaves the labels as they are, and turns margins into scores.
calibration: temperature
