"""The extra connection that asks about a command should use TLS if the program's does, and not send the password bare.
Needs: the openssl program."""

import subprocess
import sys
import tempfile

import redis

import asyncgraph as ag

SERVER = """
import socket, ssl, sys, threading
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); context.load_cert_chain(sys.argv[1])
def serve(peer):
    if peer.recv(1, socket.MSG_PEEK) != b"\\x16":
        return print(peer.recv(999), flush=True), peer.close()
    peer = context.wrap_socket(peer, server_side=True)
    while data := peer.recv(999):
        peer.sendall(b"+OK\\r\\n" * data.count(b"*"))
listener = socket.create_server(("127.0.0.1", 0)); print(listener.getsockname()[1], flush=True)
while True:
    threading.Thread(target=serve, args=listener.accept()[:1]).start()
"""
with tempfile.TemporaryDirectory() as folder:
    pem = f"{folder}/pem"
    making = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout {pem} -out {pem}"
    subprocess.run(making.split(), check=True, capture_output=True)
    server = subprocess.Popen([sys.executable, "-c", SERVER, pem], stdout=subprocess.PIPE, text=True)
    try:
        options = {"password": "sesame", "ssl": True, "ssl_cert_reqs": None, "protocol": 2}
        client = redis.Redis("127.0.0.1", int(server.stdout.readline()), **options)
        ag.explore(lambda: client.set("key", 1), max_seconds=10)
    finally:
        server.kill()
assert "sesame" not in (bare := server.stdout.read()), bare
