"""A Flask shop on sqlite3, with one ordinary test for each route. The route's name says what is expected of it."""

import ctypes
import os
import secrets
import socket
import sqlite3
import time
import uuid
from contextlib import closing

import pytest
from flask import Flask, g, redirect, request, session
from werkzeug.security import generate_password_hash

from asyncgraph.testing import as_request

SCHEMA = """
    create table vouchers (code text primary key, uses integer); insert into vouchers values ('TEN', 0);
    create table members (id integer primary key, name text unique, digest text, joined real, token text);
    create table tags (id integer primary key, name text);
    create table pages (id integer primary key, hits integer, title text); insert into pages values (1, 0, '');
    create table settings (id integer primary key);
    create table sessions (step text); insert into sessions values ('asked');
    create table used_links (id integer primary key);
    create table used_forms (id integer primary key);
    create table codes (secret text); insert into codes values ('hunter2-hunter2')
"""


def create_app(file):
    app = Flask(__name__)
    app.secret_key = "only for these tests"

    def db():
        if "db" not in g:
            g.db = app.config.get("SHARED") or sqlite3.connect(file, isolation_level=None)
        return g.db

    def one(sql, *values):
        rows = db().execute(sql, values).fetchall()
        return rows[0][0] if rows else None

    @app.before_request
    def make_settings():
        if "MAKES_SETTINGS" in os.environ and not one("select id from settings"):
            db().execute("insert into settings default values")

    @app.post("/voucher")
    def voucher():
        if (uses := one("select uses from vouchers where code = ?", "TEN")) >= 1:
            return "used", 409
        one("update vouchers set uses = ? where code = ?", uses + 1, "TEN")
        return "ok"

    @app.post("/signup")
    def signup():
        if one("select id from members where name = ?", "ann"):
            return "taken", 409
        ctypes.CDLL(None).usleep(60_000)  # as Argon2 waits for threads of its own
        one("insert into members (name) values (?)", "ann")
        return "ok", 201

    @app.post("/tag")
    def tag():
        if not one("select id from tags where name = ?", "new"):
            one("insert into tags (name) values (?)", "new")
        return "ok"

    @app.post("/code/<secret>")
    def code(secret):
        if not one("select 1 from codes where secret = ?", request.form["code"]):
            return "unknown", 401
        one("delete from codes where secret = ?", request.form["code"])
        return {"token": secrets.token_hex()}

    @app.post("/sign_in")
    def sign_in():
        if not one("select secret from codes where secret = ?", request.form["code"]):
            return "unknown", 401
        db().execute("delete from codes")
        session["user"] = "ann@example.com"
        return redirect("/")

    @app.post("/form")
    def form():
        if one("select 1 from used_forms"):
            return "That code has been used."
        one("insert or ignore into used_forms values (1)")
        session["user"] = "ann@example.com"
        return redirect("/")

    @app.post("/link")
    def link():
        is_valid = one("select 1 from used_links") is None
        one("insert into sessions values (?)", "signed in" if is_valid else "refused")
        one("insert or ignore into used_links values (1)")
        return redirect("/" if is_valid else "/sign_in")

    @app.post("/confirm")
    def confirm():
        if one("select step from sessions") != "asked":
            return "start again", 400
        one("update pages set title = 'seen' where title != ?", one("select max(title) from pages") + "?")
        one("update sessions set step = 'done'")
        return {"confirmed": True}

    @app.post("/close")
    def close():
        if one("select title from pages where id = 1") == "closed":
            return "closed", 400
        one("update pages set title = 'closed' where id = 1")
        return redirect("/")

    @app.get("/hits")
    def hits():
        one("update pages set hits = ? where id = 1", one("select hits from pages where id = 1") + 1)
        return "ok"

    @app.delete("/page")
    def remove():
        if not one("select id from pages where id = 1"):
            return "gone", 404
        one("delete from pages where id = 1")
        return "", 204

    @app.post("/noise")
    def noise():
        one("select count(*) from members")
        values = str(uuid.uuid4()), generate_password_hash("x", "pbkdf2:sha256:1"), time.time(), secrets.token_urlsafe()
        number = one("insert into members (name, digest, joined, token) values (?, ?, ?, ?) returning id", *values)
        one("update members set token = token || ? where id = ?", int(time.time()), number)
        return f"<input value='{secrets.token_urlsafe()}'> at {time.ctime()}", 201, {"Location": f"/members/{number}"}

    @app.post("/retry")
    def retry():
        seen = one("select hits from pages where id = 1")
        changed = one("update pages set hits = ? where id = 1 and hits = ? returning id", seen + 1, seen)
        return ("ok", 200) if changed else ("try again", 409)

    @app.post("/notify")
    def notify():
        title = one("select title from pages where id = 1")
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
            sock.sendto(b"paid", app.config["PEER"])
        one("update pages set title = ? where id = 1", title + "!")
        return "ok"

    @app.post("/upload")
    def upload():
        title = one("select title from pages where id = 1")
        with open(file.with_name("uploads.txt"), "a") as log:
            log.write("one\n")
        one("update pages set title = ? where id = 1", title + "?")
        return "ok"

    @app.post("/shared")
    def shared():
        one("update pages set hits = ?", one("select hits from pages") + 1)
        return "ok"

    return app


@pytest.fixture
def file(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a shop.db")) as db:
        db.executescript(SCHEMA)
    return tmp_path / "a shop.db"


@pytest.fixture
def client(file):
    return create_app(file).test_client()


def test_voucher(client):
    assert client.post("/voucher").status_code == 200


def test_signup(client):
    assert client.post("/signup").status_code == 201


def test_tag(client):
    assert client.post("/tag").status_code == 200


def test_code(client):
    assert client.post("/code/Zx81kQp02LmN7vB3aa", data={"code": "hunter2-hunter2"}).status_code == 200


def test_sign_in(client):
    assert client.post("/sign_in", data={"code": "hunter2-hunter2"}).status_code == 302


def test_form(client):
    assert client.post("/form").status_code == 302


def test_link(client):
    assert client.post("/link").location == "/"


def test_confirm(client):
    assert client.post("/confirm").status_code == 200


def test_close(client):
    assert client.post("/close").status_code == 302


def test_hits(client):
    assert client.get("/hits").status_code == 200


def test_delete(client):
    assert client.delete("/page").status_code == 204


def test_noise(client):
    assert client.post("/noise").status_code == 201


def test_retry(client):
    assert client.post("/retry").status_code == 200


@pytest.fixture(scope="session")
def peer():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        yield sock
        sock.setblocking(False)
        assert sock.recv(10) == b"paid"
        with pytest.raises(BlockingIOError):
            sock.recv(10)


def test_notify(client, peer):
    client.application.config["PEER"] = peer.getsockname()
    assert client.post("/notify").status_code == 200


@pytest.fixture(scope="session")
def logs():
    yield (files := [])
    assert all(each.read_text() == "one\n" for each in files)


def test_upload(client, file, logs):
    logs.append(file.with_name("uploads.txt"))
    assert client.post("/upload").status_code == 200


def test_shared(client, file):
    client.application.config["SHARED"] = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
    assert client.post("/shared").status_code == 200


def test_task(file):
    @as_request
    def redeem(code):
        with closing(sqlite3.connect(file, isolation_level=None)) as db:
            if db.execute("select uses from vouchers where code = ?", [code]).fetchall() != [(0,)]:
                raise ValueError("used")
            db.execute("update vouchers set uses = 1 where code = ?", [code])

    redeem("TEN")


SEATS = {}


def is_free(seat):
    return seat not in SEATS


@as_request
def book(seat):
    if not is_free(seat):
        return False
    SEATS.update({seat: "taken"})
    return True


def test_memory():
    SEATS.clear()
    assert book(7)


@pytest.mark.no_overlap
def test_left_alone(file):
    @as_request
    def rename():
        with closing(sqlite3.connect(file, isolation_level=None)) as db:
            if not db.execute("select 1 from tags").fetchall():
                db.execute("insert into tags (name) values ('first')")

    rename()
