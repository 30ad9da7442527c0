"""A flaky shop for nightly.sh: a third of its products fail the first time that they are priced."""

from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zlib import crc32


def price_of(product):
    return crc32(product.encode()) % 100


class Shop(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.asked = Counter()
        self.mails = []
        self.takes_mail = True

    def answer(self, product):
        self.asked[product] += 1
        if not product.startswith("product-"):
            return 404, "no such product"
        if price_of(product) % 3 == 0 and self.asked[product] == 1:
            return 503, "try again"
        return 200, f"{product} {price_of(product)}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(*self.server.answer(self.path.removeprefix("/price/")))

    def do_POST(self):
        mail = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.server.takes_mail:
            self.server.mails.append(mail)
            self.reply(200, "mailed")
        else:
            self.reply(403, "the mailbox is closed")

    def reply(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    Shop(8000).serve_forever()
