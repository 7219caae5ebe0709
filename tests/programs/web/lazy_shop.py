"""A page that makes its visitor's row if there is none, so that only some of its GETs write."""

import sqlite3
from contextlib import closing

import pytest
from flask import Flask, request


@pytest.fixture
def client(tmp_path):
    app, file = Flask(__name__), tmp_path / "shop.db"
    with closing(sqlite3.connect(file)) as db:
        db.executescript("create table visitors (name); insert into visitors values ('ann')")

    @app.get("/")
    def home():
        with closing(sqlite3.connect(file, isolation_level=None)) as db:
            if not db.execute("select 1 from visitors where name = ?", [request.headers["name"]]).fetchall():
                db.execute("insert into visitors values (?)", [request.headers["name"]])
        return "welcome"

    return app.test_client()


def test_a_known_visitor(client):
    assert client.get("/", headers={"name": "ann"}).text == "welcome"


def test_a_new_visitor(client):
    assert client.get("/", headers={"name": "bob"}).text == "welcome"


def test_another_new_visitor(client):
    assert client.get("/", headers={"name": "cyd"}).text == "welcome"
