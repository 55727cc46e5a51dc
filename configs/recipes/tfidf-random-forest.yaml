# Shifat et al. (2024). Assumption: the library's default settings.
extends: tfidf-svm
architecture: random_forest
