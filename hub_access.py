from .errors import hub_reason as hub_reason  # MOVED
from .machine import signed_in as signed_in  # MOVED
