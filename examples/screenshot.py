"""Takes the pictures of the review page in docs/images: python -m examples.screenshot

The library is the demo's, after it has served some requests with no model.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import etude
from etude.browser.chromium import FLAGS, find_chromium
from etude.library.facade import opened_by
from etude.serve.review.app import review_app
from etude.serve.server import serving
from examples import demo, teacher
from examples.environment import Shop, taught_errands
from examples.recording import write_log

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
PICTURES = {
    "review.png": ("/skills/refund-item", 1040),
    "library.png": ("/", 1040),
    "edit.png": ("/skills/refund-item/edit", 760),
}
RAISED_LIMIT = {"The price counts as low up to": "150", "The price counts as high from": "150.01"}


def busy_shop(folder: Path) -> etude.Library:
    write_log(folder / "runs.jsonl", teacher.runs(demo.EXAMPLES))
    library = etude.Library(
        folder / ".etude", read_only=teacher.READ_ONLY, may_write=demo.WRITES.split(",")
    )
    library.learn(folder / "runs.jsonl")
    shop = Shop(taught_errands(20))
    for errand in shop.tasks():
        shop.reset(errand)
        solution = library.solve(errand.request, shop.tools())
        if solution.status == "done":
            library.record(solution.messages, shop.check(errand, solution.answer or ""))
    return library


def main() -> None:
    from playwright.sync_api import sync_playwright

    IMAGES.mkdir(exist_ok=True)
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "shop")).mkdir()
        with (
            serving(review_app(opened_by(busy_shop(folder)))) as url,
            sync_playwright() as playwright,
        ):
            browser = playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)
            for name, (path, height) in PICTURES.items():
                page = browser.new_page(viewport={"width": 1200, "height": height})
                page.goto(url + path)
                page.screenshot(path=IMAGES / name)
            for label, text in RAISED_LIMIT.items():
                page.get_by_label(label).fill(text)
            with page.expect_navigation():
                page.get_by_role("button", name="Review the change").click()
            page.set_viewport_size({"width": 1200, "height": 1200})
            page.screenshot(path=IMAGES / "preview.png", animations="disabled")
    print(f"The pictures are in {IMAGES}.")


if __name__ == "__main__":
    main()
