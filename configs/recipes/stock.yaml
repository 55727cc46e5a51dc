# transformers' own classifier, for one task. Its checkpoint loads without trust_remote_code.
extends: panel
architecture: stock
tasks: task1
heads: soft
pooling: cls
