"""The console's sessions, and the forms that each has sent."""

from msgspec import Struct

from store.database import Statement


class Found(Struct):
    id: str


class Submission(Struct):
    location: str | None
    sealed_notice: bytes | None


begin = Statement("INSERT INTO console_sessions VALUES (:session, now() + :lifetime)", object)
live = Statement("SELECT id FROM console_sessions WHERE id = :session AND expires_at > now()", Found)
end = Statement("DELETE FROM console_sessions WHERE id = :session", object)
drop_expired = Statement("DELETE FROM console_sessions WHERE expires_at < now()", object)

_ONE = "(session_id, id) = (:session, :id)"
claim = Statement(
    """
    INSERT INTO console_submissions (session_id, id) SELECT id, :id FROM console_sessions WHERE id = :session
    ON CONFLICT DO NOTHING RETURNING id""",
    Found,
)
release = Statement(f"DELETE FROM console_submissions WHERE {_ONE}", object)
finish = Statement(f"UPDATE console_submissions SET location = :location, sealed_notice = :notice WHERE {_ONE}", object)
submission = Statement(f"SELECT * FROM console_submissions WHERE {_ONE}", Submission)
take_notice = Statement(
    f"""
    WITH before AS MATERIALIZED (
        SELECT * FROM console_submissions WHERE {_ONE} AND sealed_notice IS NOT NULL FOR UPDATE)
    UPDATE console_submissions AS s SET sealed_notice = NULL FROM before
    WHERE (s.session_id, s.id) = (before.session_id, before.id) RETURNING before.*""",
    Submission,
)
