"""Which column holds what. `planner.py` makes a `Plan` from declarations; `../labelling.py` carries it out."""
