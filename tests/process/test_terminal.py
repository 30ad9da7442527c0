"""Where `run` writes to a terminal, so does its command. An interactive bash sits in a real one."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from conftest import wait_until

pytestmark = pytest.mark.sqlite_only


class Terminal:
    def __init__(self):
        self.keyboard, self.device = pty.openpty()
        self.resize(30, 100)
        self._screen = b""
        environment = os.environ | {"PS1": "ready> ", "TERM": "xterm", "PY": sys.executable}
        self.shell = subprocess.Popen(
            ["bash", "--norc", "--noediting", "-i"],
            preexec_fn=lambda: os.login_tty(self.device),
            env=environment | {"HISTFILE": os.devnull, "LESSHISTFILE": "-", "LESS": ""},
        )
        self.expect("ready> ")

    def resize(self, rows, columns):
        fcntl.ioctl(self.keyboard, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def run_python(self, program, then=""):
        Path("program.py").write_text(program)
        self.type(f'agentmem run a -- "$PY" program.py{then}\n')

    def expect(self, text):
        """Wait for the text, and return what came before it."""

        def has_come():
            while select.select([self.keyboard], [], [], 0)[0]:
                self._screen += os.read(self.keyboard, 2**16)
            return text.encode() in self._screen

        try:
            wait_until(has_come, 60)
        except AssertionError:
            raise AssertionError(f"{text!r} never came: {self._screen!r}") from None
        before, _, self._screen = self._screen.partition(text.encode())
        return before.decode()


@pytest.fixture
def terminal(cli):
    cli("init")
    opened = Terminal()
    yield opened
    os.close(opened.keyboard)
    os.close(opened.device)
    opened.shell.wait(30)


def test_colours_and_progress_arrive_at_once_and_replay_as_they_were_written(cli, terminal):
    terminal.run_python("""import sys
print("\\033[32mterminals:", sys.stdin.isatty(), sys.stdout.isatty(), sys.stderr.isatty())
print("\\r 50%", end="", file=sys.stderr)
print("hello", input("name? "))""")
    terminal.expect("\033[32mterminals: True True True\r\n")
    terminal.expect("name? ")
    terminal.type("Ada\n")
    terminal.expect("hello Ada\r\n")
    terminal.expect("ready> ")
    replayed = cli("run", "a", "--", sys.executable, "program.py").stdout
    assert replayed.startswith("\033[32mterminals: True True True\n")
    assert "\r 50%" in cli("logs", "a", "--stderr").stdout


def test_only_the_stream_that_goes_to_the_terminal_is_one(terminal):
    terminal.run_python("import os; print(os.isatty(1), os.isatty(2))", then=" | tr A-Z a-z")
    terminal.expect("false true")


def test_a_password_is_neither_shown_nor_logged(cli, terminal):
    terminal.run_python("import getpass; print('length', len(getpass.getpass('word: ')))")
    terminal.expect("word: ")
    terminal.type("hunter2\n")
    assert "hunter2" not in terminal.expect("length 7")
    terminal.expect("ready> ")
    assert cli("logs", "a").stdout == "length 7\n"


def test_the_command_knows_the_window_size_and_hears_when_it_changes(terminal):
    terminal.run_python("""import os, signal
def tell(*_): os.write(1, b"size %dx%d\\n" % tuple(os.get_terminal_size(1)))
signal.signal(signal.SIGWINCH, tell)
tell()
input()""")
    terminal.expect("size 100x30")
    terminal.resize(40, 132)
    terminal.expect("size 132x40")
    terminal.type("\n")
    terminal.expect("ready> ")


def test_ctrl_c_reaches_the_command_once_and_stops_the_script(cli, terminal):
    Path("program.py").write_text("""import signal, time
caught = []
signal.signal(signal.SIGINT, lambda *_: caught.append(1))
print("waiting")
while not caught: time.sleep(0.01)
time.sleep(0.3)
print("caught", len(caught))""")
    terminal.type("""bash -c 'agentmem run a -- "$PY" program.py; touch went-on'\n""")
    terminal.expect("waiting")
    terminal.type("\x03")
    terminal.expect("caught 1")
    terminal.expect("ready> ")
    assert not Path("went-on").exists()
    assert cli.json("show", "a")["status"] == "interrupted"


def test_ctrl_z_stops_the_job_after_its_last_words_and_fg_goes_on(cli, terminal):
    terminal.run_python("""import os, signal, time
def stop(*_):
    time.sleep(0.1)
    os.write(1, b"screen put away\\n")
    os.kill(os.getpid(), signal.SIGSTOP)
    os.write(1, b"screen back\\n")
signal.signal(signal.SIGTSTP, stop)
print("waiting")
print("got", input())""")
    terminal.expect("waiting")
    for _ in range(2):
        terminal.type("\x1a")
        terminal.expect("screen put away")
        terminal.expect("Stopped")
        assert cli.json("show", "a")["status"] == "running"
        terminal.type("fg\n")
        terminal.expect("screen back")
    terminal.type("more\n")
    terminal.expect("got more")
    terminal.expect("ready> ")
    cli("done", "a")


def test_a_full_screen_program_gets_single_keys_and_leaves_the_modes_as_they_were(terminal):
    modes = termios.tcgetattr(terminal.device)
    terminal.run_python("""import curses
def main(screen):
    screen.addstr("press")
    return screen.getkey()
print("key", curses.wrapper(main))""")
    terminal.expect("press")
    terminal.type("x")
    terminal.expect("key x")
    terminal.expect("ready> ")
    assert termios.tcgetattr(terminal.device) == modes


def test_a_pager_gets_its_keys_even_in_a_nested_step(cli, terminal):
    terminal.type("agentmem run a -- agentmem run b -- sh -c 'seq 1000 1500 | less'\n")
    terminal.expect("1028")
    terminal.type("G")
    terminal.expect("1500")
    terminal.type("q")
    terminal.expect("ready> ")
    cli("done", "a/b")
