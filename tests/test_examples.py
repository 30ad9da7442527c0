"""The nightly example, run as its readers would: killed, mended, and given other input."""

import os
import runpy
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from conftest import ROOT, wait_until

NIGHTLY = ROOT / "examples/nightly"
SHOP = runpy.run_path(str(NIGHTLY / "shop.py"))


@pytest.fixture
def shop(monkeypatch):
    with SHOP["Shop"](0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("SHOP", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def start():
    return subprocess.Popen(
        NIGHTLY / "nightly.sh",
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def run(expect):
    said = (process := start()).communicate()[1]
    assert process.returncode == expect, said
    return said


def test_the_nightly_pipeline_ends_with_the_right_report(cli, shop):
    products = [f"product-{n}" for n in range(60)]
    Path("products.txt").write_text("\n".join([*products, "prodcut-60"]))

    killed = start()
    wait_until(lambda: len(shop.asked) >= 20)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    wait_until(lambda: cli("sessions", "--problems", expect=None).returncode == 1)

    assert "1 item failed" in run(expect=1)
    (session,) = (each["name"] for each in cli.json("sessions"))
    log = cli("logs", "price/prodcut-60", "--session", session)
    assert "404" in log.stdout + log.stderr

    Path("products.txt").write_text("\n".join(products := [*products, "product-60"]))
    shop.takes_mail = False
    run(expect=22)

    Path("products.txt").write_text("\n".join(products := [*products, "product-61"]))
    shop.takes_mail = True
    run(expect=0)

    worth = sum(map(SHOP["price_of"], products))
    assert [mail.partition(": ")[2] for mail in shop.mails] == [f"62 products, worth {worth}\n"]
    assert sum(shop.asked[product] for product in products) <= 2 * len(products)
    assert [each["status"] for each in cli.json("sessions")] == ["finished"]
    cli("sessions", "--problems")
