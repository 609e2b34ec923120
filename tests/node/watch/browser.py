"""Headless Chromium, driven over a pipe by its DevTools protocol. It can look up no name."""

import json
import os
import select
import signal
import subprocess

from harness import PATIENCE_S, until

FLAGS = [
    "--headless",
    "--no-sandbox",  # Containers rarely allow one, and it loads only the page under test.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-sync",
    "--disable-features=DnsOverHttps,MediaRouter",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
]


class Browser:
    def __init__(self, home):
        no_bus = {f"DBUS_{bus}_BUS_ADDRESS": "disabled:" for bus in ("SESSION", "SYSTEM")}
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null </dev/null', "sh", *FLAGS]
            + [f"--user-data-dir={home}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ["PATH"], "HOME": str(home)} | no_bus,
            bufsize=0,
            start_new_session=True,
        )
        self.events, self._unread, self._calls, self._session = [], b"", 0, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            os.killpg(self.process.pid, signal.SIGKILL)

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "Chromium hangs"
            self._unread += (more := self.process.stdout.read(65536))
            assert more, "Chromium has ended"
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params} | self._session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._calls:
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def open(self, url):
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.call("Page.navigate", url=url)

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"[...{found}].map((element) => element.textContent)")

    def wait(self, selector, test=bool):
        return until(lambda: test(texts := self.texts(selector)) and texts, selector)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]
