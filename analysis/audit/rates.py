from ..auditing import NOTE as NOTE  # MOVED
from ..auditing import audit as audit  # MOVED
from ..auditing import audit_tables as audit_tables  # MOVED
from ..auditing import audited_task as audited_task  # MOVED
from ..auditing import unseen_cases as unseen_cases  # MOVED
