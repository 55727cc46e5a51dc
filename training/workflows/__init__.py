"""What is built from several runs or from finished models: seeds, folds, blends and tuned copies."""
