from ..data_sets import DATA_SETS as DATA_SETS  # MOVED
from ..data_sets import SAMPLE as SAMPLE  # MOVED
from ..data_sets import SAMPLE_NOTICE as SAMPLE_NOTICE  # MOVED
from ..data_sets import in_usual_layout as in_usual_layout  # MOVED
from ..data_sets import known_sets as known_sets  # MOVED
from ..data_sets import split_of_download as split_of_download  # MOVED
from ..data_sets import uses_sample as uses_sample  # MOVED
