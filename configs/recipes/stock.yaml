# transformers' own classifier, for one task. Its checkpoint loads without trust_remote_code.
# It predicts no distribution of votes, and cuts long posts. In a multi-label task, the pipeline has no score for NO.
extends: panel
architecture: stock
tasks: task1
heads: soft
pooling: cls
