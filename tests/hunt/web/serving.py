"""What the scripts here share: a threaded server on this machine, and browsers that send at the same moment.

Nothing in the server is patched or delayed. Each race is tried until it shows, after a control with requests in turn.
"""

import atexit
import contextlib
import http.client
import http.cookies
import logging
import os
import random
import socketserver
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import urlencode
from wsgiref import simple_server

TRIES = 200
_CSRF = "a" * 32


class Reply(NamedTuple):
    status: int
    location: str
    text: str


class Browser:
    port, csrf_cookie = 0, "csrftoken"

    def __init__(self, **headers):
        self.cookies, self.headers = {self.csrf_cookie: _CSRF}, headers

    def send(self, path, body=None, method="POST", **form):
        headers = {
            "Content-Type": "application/json" if body else "application/x-www-form-urlencoded",
            "Cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items()),
            "X-CSRFToken": self.cookies[self.csrf_cookie],
        }
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body or urlencode(form), headers | self.headers)
            response = connection.getresponse()
            for line in response.headers.get_all("Set-Cookie", ()):
                self.cookies |= {name: each.coded_value for name, each in http.cookies.SimpleCookie(line).items()}
            return Reply(response.status, response.getheader("Location", ""), response.read().decode())


def at_once(calls):
    barrier, spread = threading.Barrier(len(calls)), random.choice([0, 0.005, 0.02])

    def call_with_the_others(call):
        barrier.wait()
        time.sleep(random.uniform(0, spread))  # as a network would
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(call_with_the_others, calls))


def in_turn(calls):
    return [call() for call in calls]


def show(*races):
    """Each is given a way to send its requests and a number for new names, and says whether the harm was done."""
    are_shown = []
    for race in races:
        assert not race(in_turn, 0), f"{race.__name__} needs no race"
        tries = next((number for number in range(1, TRIES + 1) if race(at_once, number)), None)
        print(f"{race.__name__}: {f'shown at try {tries}' if tries else 'not shown'}", flush=True)
        are_shown.append(tries is not None)
    sys.exit(not all(are_shown))


class _Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads, request_queue_size = True, 128


class _Quiet(simple_server.WSGIRequestHandler):
    def log_message(self, *details):
        pass


def serve_django(**settings):
    """With settings, it makes a project of the calling script, on a new database of the server at POSTGRESQL_URL."""
    import django.conf
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application

    if settings:
        django.conf.settings.configure(**_usual_settings() | settings)
    application = get_wsgi_application()
    logging.disable()
    call_command("migrate", verbosity=0)
    server = simple_server.make_server("127.0.0.1", 0, application, _Server, _Quiet)
    Browser.port, Browser.csrf_cookie = server.server_port, django.conf.settings.CSRF_COOKIE_NAME
    threading.Thread(target=server.serve_forever, daemon=True).start()


def new_database():
    """The settings of a connection to it. It is dropped at the end."""
    import psycopg

    server, name = psycopg.connect(os.environ["POSTGRESQL_URL"], autocommit=True), f"hunt_{os.getpid()}"
    server.execute(f"create database {name}")
    atexit.register(server.execute, f"drop database {name} with (force)")
    return psycopg.conninfo.conninfo_to_dict(os.environ["POSTGRESQL_URL"]) | {"dbname": name}


def _usual_settings():
    options = new_database()
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}
    processors = ["django.template.context_processors.request", "django.contrib.auth.context_processors.auth"]
    templates = {"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}
    return {
        "SECRET_KEY": "only for this script",
        "ALLOWED_HOSTS": ["127.0.0.1"],
        "ROOT_URLCONF": "__main__",
        "DATABASES": {"default": database},
        "TEMPLATES": [templates | {"OPTIONS": {"context_processors": processors}}],
        "EMAIL_BACKEND": "django.core.mail.backends.locmem.EmailBackend",
        "STATIC_URL": "/static/",
    }


APPS = [f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions", "messages")]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
