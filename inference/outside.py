from .ensemble import OutsidePredictor as OutsidePredictor  # MOVED
