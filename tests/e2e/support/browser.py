"""Headless Chromium with one tab, driven through its DevTools pipe by real mouse and key events."""

import base64
import json
import os
import select
import shutil
import subprocess

from harness import TIMEOUT, environment, wait_for

CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")
SHIFT = 8
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    # The sandbox does not start as root or in most containers, and the only page is our own.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
]


class Browser:
    def __init__(self, folder):
        # The pipe is descriptors 3 and 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", CHROMIUM, *FLAGS]
        self.log = folder / "chromium.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, f"--user-data-dir={folder}/profile"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment(HOME=folder),
            )
        self.unread = b""
        self.calls = 0
        self.session = None
        # Exceptions of scripts, and what the console calls an error, such as a failed request.
        self.errors = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)[
            "sessionId"
        ]
        for domain in ("Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.resize(1280, 800)

    def close(self):
        self.process.stdin.close()
        try:
            self.process.wait(TIMEOUT)
        finally:
            self.process.kill()

    def _receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "Chromium is silent"
            data = os.read(self.process.stdout.fileno(), 1 << 20)
            assert data, f"Chromium ended: {self.log.read_text()}"
            self.unread += data
        text, _, self.unread = self.unread.partition(b"\0")
        return json.loads(text)

    def call(self, method, **parameters):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": parameters}
        if self.session:
            request["sessionId"] = self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self._receive()).get("id") != self.calls:
            event = message.get("params", {})
            if "exceptionDetails" in event or event.get("entry", {}).get("level") == "error":
                self.errors.append(json.dumps(event))
        assert "error" not in message, message
        return message["result"]

    def evaluate(self, expression):
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply["result"]
        return reply["result"].get("value")

    def each(self, selector, expression):
        """The expression's value for each element `e` that matches."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map((e) => {expression})")

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def settle(self):
        """Waits until nothing on the page is loading, and it has been laid out."""
        busy = "!document.querySelector('main') || !!document.querySelector('[aria-busy=true]')"
        wait_for(lambda: not self.evaluate(busy), "the page", TIMEOUT)
        self.next_frames()

    def next_frames(self):
        self.evaluate("new Promise((r) => requestAnimationFrame(() => requestAnimationFrame(r)))")

    def open(self, url):
        self.evaluate("document.querySelector('main')?.remove()")
        self.call("Page.navigate", url=url)
        self.settle()

    def back(self):
        self.evaluate("new Promise((r) => { onpopstate = () => r(); history.back(); })")
        self.settle()

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)

    def locate(self, selector, text=None):
        """Scrolls to the first element that matches, and has that text, and gives its box."""
        matches = [i for i, own in enumerate(self.texts(selector)) if text in (None, own)]
        assert matches, f"there is no {selector} {text or ''}"
        element = f"document.querySelectorAll({json.dumps(selector)})[{matches[0]}]"
        self.evaluate(f"{element}.scrollIntoView({{block: 'nearest'}})")
        return self.evaluate(f"{element}.getBoundingClientRect().toJSON()")

    def point(self, x, y):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        self.settle()

    def wheel(self, x, y, down=0, across=0):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        self.call(
            "Input.dispatchMouseEvent", type="mouseWheel", x=x, y=y, deltaX=across, deltaY=down
        )
        self.next_frames()
        self.settle()

    def press(self, letters):
        for letter in letters:
            for step in ("keyDown", "keyUp"):
                key = {"key": letter, "code": f"Key{letter.upper()}"}
                self.call("Input.dispatchKeyEvent", type=step, **key)
        self.settle()

    def drag(self, from_x, to_x, y, shift=False):
        steps = [("Moved", from_x), ("Pressed", from_x), ("Moved", to_x), ("Released", to_x)]
        for number, (step, x) in enumerate(steps):
            button = {"button": "left", "clickCount": 1} if number else {}
            button["modifiers"] = SHIFT if shift else 0
            self.call("Input.dispatchMouseEvent", type=f"mouse{step}", x=x, y=y, **button)
        self.settle()

    def click(self, selector, text=None):
        box = self.locate(selector, text)
        x = box["x"] + min(box["width"] / 2, 10)
        self.drag(x, x, box["y"] + box["height"] / 2)

    def type(self, selector, text):
        """Types into a field, or picks the entry of a menu that starts so. "\\r" is Enter."""
        self.each(selector, "e.focus()")
        for key in text:
            self.call("Input.dispatchKeyEvent", type="char", text=key)
        self.settle()

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
