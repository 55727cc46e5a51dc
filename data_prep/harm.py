from .tasks import harmless_by_name as harmless_by_name  # MOVED
from .tasks import label_key as label_key  # MOVED
from .tasks import ratings_of as ratings_of  # MOVED
