"""A DB-API connection through each driver, to the servers that POSTGRESQL_URL and MYSQL_SOCKET name."""

import contextlib
import functools
import os
import sqlite3
import ssl

POSTGRESQL, MYSQL = ("psycopg", "psycopg2"), ("pymysql", "pymysql-tls", "mysqlclient")


def connect(driver, autocommit=False, file=None):
    if driver == "sqlite3":
        connection = sqlite3.connect(file, timeout=0, isolation_level=None, check_same_thread=False)
        connection.execute("pragma synchronous = off")
        return connection
    if driver in POSTGRESQL:
        connection = __import__(driver).connect(os.environ["POSTGRESQL_URL"])
        connection.autocommit = autocommit
        return connection
    address = {"unix_socket": os.environ["MYSQL_SOCKET"], "user": "root", "database": "shop"}
    if driver == "mysqlclient":
        return __import__("MySQLdb").connect(**address, autocommit=autocommit)
    encryption = {"ssl": _any_certificate()} if driver == "pymysql-tls" else {"ssl_disabled": True}
    return __import__("pymysql").connect(**address, **encryption, autocommit=autocommit)


@functools.cache
def _any_certificate():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def ask(connection, sql, *values):
    """The rows, or else how many it changed."""
    with contextlib.closing(connection.cursor()) as cursor:
        cursor.execute(sql, *([values] if values else []))
        return tuple(cursor.fetchall()) if cursor.description else cursor.rowcount
