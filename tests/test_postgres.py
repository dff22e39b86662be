"""The throwaway server that other tests rely on."""

import psycopg
import pytest


def test_a_restarted_server_keeps_its_address_and_its_data(own_postgres):
    with psycopg.connect(own_postgres.url()) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7 AS value")
    own_postgres.stop()
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(own_postgres.url())
    own_postgres.start()
    with psycopg.connect(own_postgres.url()) as connection:
        assert connection.execute("SELECT value FROM kept").fetchall() == [(7,)]


def test_each_database_starts_empty(postgres, postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE TABLE private ()")
    with postgres.database() as url, psycopg.connect(url) as connection:
        assert connection.execute("SELECT to_regclass('private')").fetchone() == (None,)
