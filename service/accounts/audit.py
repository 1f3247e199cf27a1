"""The log's record of who changed an account, a token or a grant, or stopped another user's job."""

import logging

from service.accounts.tables import User

log = logging.getLogger(__name__)


def log_act(actor: User, act: str) -> None:
    """`act` follows the actor's name, as in "removed the user user1"."""
    log.info("%s %s %s.", "Admin" if actor.is_admin else "User", actor.name, act, extra={"user": actor.id})
