from ..labelling import read_votes as read_votes  # MOVED
