"""Every setting of `train`, from a recipe, from flags and from the hardware."""
