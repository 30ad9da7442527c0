"""A throwaway PostgreSQL server on loopback, and a proxy that can cut the way to it."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# Runs the server until the pipe on its input closes, so it ends even if we are killed.
SUPERVISOR = """trap '' INT HUP; exec 3<&0; "$@" & server=$!
(read signal <&3; kill -"${signal:-QUIT}" $server) & wait $server"""


@cache
def binaries():
    """The folder of `initdb` and `postgres`, or None."""
    folders = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    if shutil.which("pg_config"):
        said = subprocess.run(["pg_config", "--bindir"], capture_output=True, text=True)
        folders.append(Path(said.stdout.strip()))
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return next((folder for folder in folders if (folder / "postgres").is_file()), None)


def missing():
    """Why no server can be used here, if none can."""
    if not find_spec("psycopg"):
        return "the postgres extra is not installed"
    if not binaries():
        return "no PostgreSQL server on PATH, by pg_config or in /usr/lib/postgresql"
    return None


class Server:
    def __init__(self, password=None, **settings):
        self.password = password or secrets.token_hex(12)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._settings = settings | {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
        }
        self._process = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="agentmem-postgres-"))
        self._as_owner = {"cwd": self._folder, "env": {"PATH": os.defpath, "LC_ALL": "C"}}
        try:
            self._create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def url(self, database="postgres", user="owner", port=None):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{port or self.port}/{database}"

    def execute(self, sql, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        import psycopg

        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(
                ["sh", "-c", SUPERVISOR, "sh", binaries() / "postgres", "-D", "data", *settings],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._as_owner,
            )
        while self._process.poll() is None:
            with suppress(psycopg.OperationalError):
                return self.execute("SELECT")
            time.sleep(0.02)
        raise RuntimeError(f"PostgreSQL did not start:\n{(self._folder / 'log').read_text()}")

    def stop(self, *, crash=False):
        if self._process:
            self._process.communicate(b"QUIT\n" if crash else b"INT\n")
            self._process = None

    def _create(self):
        (self._folder / "password").write_text(self.password)
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = [
            "-D",
            "data",
            "-U",
            "owner",
            "--pwfile",
            "password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(
            [binaries() / "initdb", *options],
            stdout=subprocess.DEVNULL,
            check=True,
            **self._as_owner,
        )


class Proxy:
    """Carries connections to the server, until it is told to fail as networks do."""

    def __init__(self, server):
        self._target = ("127.0.0.1", server.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = server.url(port=self._listener.getsockname()[1])
        self._sockets = []
        self._refusing = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._fatal_answer = None
        self._answered = True
        self.round_trips = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Drop every connection, and each new one."""
        self._refusing = True
        while self._sockets:
            _hang_up(self._sockets.pop())

    def stall(self):
        """Let nothing through, and tell neither end."""
        self._flowing.clear()

    def lose_next_commit_answer(self):
        self._fatal_answer = b"COMMIT\0"

    def mend(self):
        self._refusing = False
        self._flowing.set()

    def close(self):
        self.cut()
        self._flowing.set()
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                if self._refusing:
                    client.close()
                    continue
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                for way in ((client, server, False), (server, client, True)):
                    way[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=way, daemon=True).start()

    def _carry(self, source, sink, answers):
        with source, suppress(OSError):
            while (data := source.recv(2**16)) and self._flowing.wait():
                if answers and self._fatal_answer and self._fatal_answer in data:
                    self._fatal_answer = None
                    break
                if self._answered and not answers:
                    self.round_trips += 1
                self._answered = answers
                sink.sendall(data)
        self._flowing.wait()
        _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
