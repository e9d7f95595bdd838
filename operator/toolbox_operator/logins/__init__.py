"""Managed logins: database users with few rights, which the operator creates, rotates and retires."""

from toolbox_operator.logins.lifecycle import REGRANT_SECONDS, disable, reconcile, retire, revoke
from toolbox_operator.logins.roles import LoginError, Owner
