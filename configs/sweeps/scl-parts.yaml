# Chen and Qi (2025): their recipe, then with one part changed at a time.
settings: {config: modernbert-scl}
grid:
  change:
    none: {}
    # Two classes on the majority label. The contrastive loss still groups posts by their votes.
    two-classes: {heads: hard, decode: probability}
    contrastive-0.1: {contrastive_weight: 0.1}
    contrastive-0: {contrastive_weight: 0}
    no-layer-decay: {layer_decay: 1}
    # The literal reading of the paper, which gives the linear layer no rate of its own.
    one-rate: {head_learning_rate: 1e-5}
