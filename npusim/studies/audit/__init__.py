"""`audit`: the casts that PyTorch code would launch on a card, and what each chip makes of them."""

from npusim.studies.audit.recording import Recording, record_casts
from npusim.studies.audit.verdict import AuditedCast, ChipAudit

__all__ = ["AuditedCast", "ChipAudit", "Recording", "record_casts"]
