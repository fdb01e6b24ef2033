"""The page of `speckdet review`, driven as a person would. Places are in a scene's pixels."""

from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect

from speckdet.review.server.app import review_app
from speckdet.review.server.listening import Server, listen

#: What a key or a click began has ended.
_SETTLED = """async () => {
  const { editor } = await import(new URL("editor.js", location));
  while (editor.locked) await new Promise((resolve) => setTimeout(resolve, 10));
}"""
_ON_SCREEN = """async (place) => {
  const name = document.querySelector("#editor").checkVisibility() ? "editor" : "map";
  const { viewport } = (await import(new URL(`${name}.js`, location)))[name];
  viewport.draw();
  const corner = viewport.canvas.getBoundingClientRect();
  const [x, y] = viewport.toScreen(...place);
  return [corner.x + x, corner.y + y];
}"""
_COLOUR = """([x, y]) => {
  const canvas = document.elementFromPoint(x, y);
  const corner = canvas.getBoundingClientRect();
  const pixel = new OffscreenCanvas(1, 1).getContext("2d");
  pixel.drawImage(canvas, -Math.floor(x - corner.x), -Math.floor(y - corner.y));
  return [...pixel.getImageData(0, 0, 1, 1).data];
}"""


@contextmanager
def serving(review):
    with listen(0) as listener, Server(review_app(review), listener) as server:
        yield server


class Tab:
    """Any script error, dialog, broken policy or request to elsewhere goes into `faults`."""

    def __init__(self, context, address, faults):
        self.page = context.new_page()
        self.page.on("pageerror", lambda error: faults.append(error))
        self.page.on("dialog", lambda dialog: faults.append(dialog))
        self.page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        self.page.on("request", lambda r: r.url.startswith(address) or faults.append(r.url))
        self.page.goto(address)
        self.wait_for_map()

    def wait_for_map(self):
        self.page.wait_for_selector("#map[aria-busy=false]")

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text, timeout=120_000)
        expect(self.page.locator(selector).first).to_be_visible()

    @property
    def window(self):
        """The id of the one on screen."""
        self.page.wait_for_selector("#editor[data-window]")
        return int(self.page.get_attribute("#editor", "data-window"))

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.page.evaluate(_SETTLED)

    def click(self, place, **options):
        self.page.mouse.click(*self._on_screen(place), **options)
        self.page.evaluate(_SETTLED)

    def drag(self, start, end):
        start, end = self._on_screen(start), self._on_screen(end)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()
        self.page.evaluate(_SETTLED)

    def colour(self, place):
        return np.array(self.page.evaluate(_COLOUR, self._on_screen(place))[:3])

    def _on_screen(self, place):
        return self.page.evaluate(_ON_SCREEN, [float(value) for value in place])
