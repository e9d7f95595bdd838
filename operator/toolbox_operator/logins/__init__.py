"""Managed logins: SELECT-only database users that the operator creates, rotates and retires."""

from toolbox_operator.logins.lifecycle import reconcile, retire, revoke
from toolbox_operator.logins.record import Store
from toolbox_operator.logins.roles import LoginError

__all__ = ["LoginError", "Store", "reconcile", "retire", "revoke"]
