# Shifat et al. (2024): the LSTM with attention over its states.
extends: lstm
pooling: attention
