"""A module-scoped FastAPI TestClient still works in the tests that follow one whose search ran out of budget."""

import pathlib
import subprocess
import sys
import tempfile

TEST = """
import os, psycopg, pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

app = FastAPI()

@app.get("/")
def home():
    with psycopg.connect(os.environ["POSTGRESQL_URL"]) as db:
        return db.execute("select 1").fetchone()[0]

@pytest.fixture(scope="module")
def client():
    with TestClient(app) as opened:
        yield opened

@pytest.mark.parametrize("n", range(3))
def test_home(client, n):
    assert client.get("/").json() == 1
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "test_it.py").write_text(TEST)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=line",
        "-W",
        "ignore",
        "--asyncgraph",
        "--asyncgraph-budget",
        "10",
    ]
    sys.exit(subprocess.run(command, cwd=folder, timeout=70).returncode)
