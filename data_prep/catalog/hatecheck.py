from ...analysis.auditing import read_suites as read_suites  # MOVED
