"""Takes the README's screenshot of a study's page: python docs/screenshot.py STUDY [STORAGE]"""

import shutil
import sys
import threading
from pathlib import Path

from playwright.sync_api import sync_playwright

from tune.dashboard.server import Server
from tune.dashboard.views import links
from tune.spec.options import DEFAULT_STORAGE

WIDTH, SCALE = 1280, 1.5


def take_screenshot(study: str, storage: str = DEFAULT_STORAGE) -> None:
    server = Server(storage, "127.0.0.1", 0)
    threading.Thread(target=server.run, daemon=True).start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=SCALE)
        page.set_default_timeout(120_000)
        page.goto(server.url.rstrip("/") + links.get_study_url(study))
        page.wait_for_selector("html[data-drawn]")
        box = page.locator("#best").bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 15}
        page.screenshot(path=Path(__file__).with_name("images") / "study.png", clip=clip, full_page=True)


if __name__ == "__main__":
    take_screenshot(*sys.argv[1:])
