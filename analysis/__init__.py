"""What `inspect`, `score`, `compare`, `explain`, `audit`, `review` and `report` find, and how it is shown.

Most modules first build a report of plain dicts and lists, and then turn that into text or HTML. The commands also
print those dicts as JSON, so their keys are public: add keys, but do not rename or remove any.
"""
