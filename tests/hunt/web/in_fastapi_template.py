"""A race in FastAPI's full-stack template. Run it in a checkout's `backend`, with that project's requirements."""

import json
import os
import socket
import sys
import threading
from functools import partial
from urllib.parse import urlencode

import uvicorn
from serving import Browser, new_database, show
from sqlmodel import SQLModel

sys.path.insert(0, os.getcwd())
options = new_database()
os.environ["DATABASE_URL"] = f"postgresql://localhost/{options.pop('dbname')}?{urlencode(options)}"

from app.core.db import engine  # noqa: E402
from app.main import app  # noqa: E402

SQLModel.metadata.create_all(engine)
listener = socket.create_server(("127.0.0.1", 0))
Browser.port, server = listener.getsockname()[1], uvicorn.Server(uvicorn.Config(app, log_level="critical"))
threading.Thread(target=server.run, args=[[listener]], daemon=True).start()


def a_signup_gives_a_500(send, number):
    body = json.dumps({"email": f"new{number}@example.com", "password": "correct horse battery"})
    return 500 in [reply.status for reply in send([partial(Browser().send, "/api/v1/users/signup", body)] * 2)]


show(a_signup_gives_a_500)
