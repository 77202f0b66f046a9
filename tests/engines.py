"""Databases for tests and benchmarks, on the server that ETUDE_TEST_POSTGRES names."""

import os
import uuid
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from etude.location import DATABASE, is_url, server_of
from etude.settings import FILE_NAME, settings_text
from etude.store.database import LOCK_WAIT_SECONDS, Store

# Many servers sort text as English does, and Etude's results must not depend on that.
ENGLISH = "TEMPLATE template0 ENCODING 'UTF8' LOCALE_PROVIDER icu ICU_LOCALE 'en'"

# By file, the tests that run a second time, on a working copy of a library in PostgreSQL.
ON_BOTH = {
    "store/test_admission.py": ["*"],
    "store/test_episodes.py": ["*"],
    "store/test_exchange.py": ["*"],
    "store/test_uses.py": ["*"],
    "store/test_working_copy.py": ["*"],
    "recall/test_recall.py": ["*"],
    "agent/test_solving.py": ["the_same_key_*", "a_process_killed_*", "two_threads_*"],
    "cli/test_main_job.py": ["more_logs_revise_*", "recorded_conversations_*"],
    "curate/test_forgetting.py": ["a_skill_that_can_be_*", "a_run_that_was_*", "retention_*"],
    "curate/upkeep/test_steps.py": ["approving_or_rejecting_*", "undo_restores_*"],
    "memory/test_facts.py": ["learning_keeps_each_*", "the_commands_list_*"],
    "serve/proxy/test_recording.py": ["a_route_gives_*", "it_learns_in_the_background_*"],
    "serve/review/test_pages.py": ["every_link_*", "episodes_are_searched_*", "searching"],
    "serve/review/test_finding.py": ["*"],
    "serve/review/test_editing.py": ["*_is_previewed_*", "*_hand_backs_*"],
    "verify/test_savings.py": ["savings_are_net_*"],
}
# Those among them that open SQLite's file, take long, or have a twin in test_sharing.py.
ONLY_IN_A_FOLDER = [
    "a_locked_database_neither_delays*",
    "next_calls_answers_when_a_use_cannot*",
    "uses_and_feedback_go_with_their_user*",
    "every_public_skill_goes_in*",
    "a_large_real_library",
    "any_story_keeps_its_versions_and_can_be_cloned",
    "a_clone_*",
    "a_pull_brings_*",
    "changing_branches_*",
    "a_scope_can_be_edited_*",
    "a_mended_edit_wins_*",
    "deleting_a_folder_*",
]


def runs_on_both(test_id):
    file, _, name = test_id.removeprefix("tests/").partition("::test_")
    is_listed = any(fnmatch(name, glob) for glob in ON_BOTH.get(file, ()))
    return is_listed and not any(fnmatch(name, glob) for glob in ONLY_IN_A_FOLDER)


def server_url():
    if not (url := os.environ.get("ETUDE_TEST_POSTGRES")):
        pytest.skip("needs ETUDE_TEST_POSTGRES, a superuser's URL for a server with pgvector")
    return url


def execute(url, statement):
    """The rows that a statement gives, outside any transaction."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def new_database(server, options=ENGLISH):
    name = f"etude_{uuid.uuid4().hex[:12]}"
    execute(server, f"CREATE DATABASE {name} {options}")
    try:
        yield urlsplit(server)._replace(path=name).geturl()
    finally:
        execute(server, f"DROP DATABASE {name} WITH (FORCE)")


def empty(database):
    """This is far quicker than making another database."""
    others = "datname = current_database() AND pid != pg_backend_pid()"
    execute(database, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
    drops = execute(
        database,
        "SELECT format('DROP SCHEMA %I CASCADE', nspname) FROM pg_namespace "
        "WHERE nspname !~ '^(pg_|public$|information_schema$)' UNION ALL "
        "SELECT format('DROP TABLE %I CASCADE', tablename) FROM pg_tables "
        "WHERE schemaname = 'public'",
    )
    execute(database, ";".join(drop for (drop,) in drops))


def new_schema(database):
    """The URL for one more library in the same database."""
    name = f"library_{uuid.uuid4().hex[:12]}"
    execute(database, f"CREATE SCHEMA {name}")
    return f"{database}{'&' if '?' in database else '?'}options=-csearch_path%3D{name},public"


def share_folders(database, monkeypatch):
    """Each new library's folder becomes a working copy, and its etude.toml the team's settings."""
    opening = Store.__init__

    def open_shared(store, location, lock_wait=LOCK_WAIT_SECONDS, workdir=None):
        if not (is_url(location) or Path(location, DATABASE).exists()):
            folder = Path(location).expanduser()
            url = server_of(folder) or new_schema(database)
            location, workdir = url, folder
            if (folder / FILE_NAME).exists():
                Store(url).change_settings(lambda _: settings_text(folder / FILE_NAME))
        opening(store, location, lock_wait, workdir)

    monkeypatch.setattr(Store, "__init__", open_shared)
