"""Managed logins: database users with few rights, which the operator creates, rotates and retires."""

from toolbox_operator.logins.lifecycle import REGRANT_SECONDS, disable, reconcile, retire, revoke
from toolbox_operator.logins.record import Store
from toolbox_operator.logins.roles import LoginError, Owner, Roles

__all__ = [
    "REGRANT_SECONDS",
    "LoginError",
    "Owner",
    "Roles",
    "Store",
    "disable",
    "reconcile",
    "retire",
    "revoke",
]
