from .forecast import AnnotatorTables as AnnotatorTables  # MOVED
from .forecast import by_panel as by_panel  # MOVED
from .forecast import yes_votes as yes_votes  # MOVED
