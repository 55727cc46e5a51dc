"""One predictor interface and its back ends."""
