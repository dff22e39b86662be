"""Finding what a user means by an id, which may be shortened."""

from evidence_schema import candidates
from evidence_schema.store import Store
from rehearing.errors import UserError


def session_id(store: Store, given: str) -> str | None:
    """The session with that id, or the one whose id starts so."""
    found = candidates.starting_with(store, given)
    if len(found) > 1 and given not in found:
        raise UserError(f"Several sessions start with {given!r}: {', '.join(found)}. Give more of the id.")
    return given if given in found else next(iter(found), None)


def recorded_id(store: Store, given: str) -> str:
    key = session_id(store, given)
    if key is None:
        raise UserError(f"The store has no session {given!r}. `rehearing export` shows those it has.")
    if source := candidates.heads(store, [key], "replay_of")[key].replay_of:
        raise UserError(f"{key} is a replay. Name the recorded session, {source}.")
    return key
