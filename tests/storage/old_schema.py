"""A database as an earlier migration left it, with rows in it."""

from alembic import command
from alembic.config import Config
from sqlalchemy import JSON


def upgrade(database, revision):
    config = Config()
    config.set_main_option("script_location", "storage:migrations")
    with database.writing() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, revision)


def insert_row(connection, into, **values):
    required = (each for each in into.c if not each.nullable and each.name != "id")
    blank = {each.name: [] if isinstance(each.type, JSON) else each.type.python_type() for each in required}
    connection.execute(into.insert().values(blank | values))
