from .checkpoints import ARCHITECTURES as ARCHITECTURES  # MOVED
from .checkpoints import MODEL_KINDS as MODEL_KINDS  # MOVED
from .checkpoints import ModelKind as ModelKind  # MOVED
from .checkpoints import kind_of as kind_of  # MOVED
from .checkpoints import sixvotes_settings as sixvotes_settings  # MOVED
