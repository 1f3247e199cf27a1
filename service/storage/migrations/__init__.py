"""Alembic migrations, which run at every start. Add a revision; never edit a released one."""
