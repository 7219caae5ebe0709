"""A shop whose voucher is good for one use, and an ordinary test of it, which passes."""

import sqlite3
from contextlib import closing
from pathlib import Path

from flask import Flask


def make_shop(file: Path) -> Flask:
    app = Flask(__name__)

    @app.post("/vouchers/<code>")
    def redeem(code: str) -> tuple[str, int]:
        with closing(sqlite3.connect(file, isolation_level=None)) as db:
            (is_used,) = db.execute("SELECT is_used FROM vouchers WHERE code = ?", [code]).fetchone()
            if is_used:
                return "already used", 409
            db.execute("UPDATE vouchers SET is_used = 1 WHERE code = ?", [code])
            return "10% off", 200

    return app


def test_a_voucher_works_once(tmp_path: Path) -> None:
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript("CREATE TABLE vouchers (code PRIMARY KEY, is_used); INSERT INTO vouchers VALUES ('TEN', 0)")
    client = make_shop(tmp_path / "shop.db").test_client()
    assert client.post("/vouchers/TEN").status_code == 200
    assert client.post("/vouchers/TEN").status_code == 409
