from ..job import write_jsonl as write_jsonl  # MOVED
