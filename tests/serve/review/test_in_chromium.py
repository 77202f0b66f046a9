"""The page in real Chromium. It and the other site are both served from this process."""

import pytest
from reviewing import MARKUP, PLANNED, pay_back
from skill_samples import current, draft, edit, learn
from starlette.responses import HTMLResponse

import etude
from etude.browser.chromium import FLAGS, find_chromium
from etude.serve.review.app import review_app
from etude.serve.server import serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs the browser extra")
    try:
        program = find_chromium()
    except etude.EtudeError as error:
        pytest.skip(str(error))
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def url(library):
    with serving(review_app(library._opened)) as address:
        yield address


@pytest.fixture
def page(browser, url):
    with browser.new_context(base_url=url) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


def tab_to(page, label):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.innerText").startswith(label):
            return
    pytest.fail(f"Tab does not reach {label}")


def enter(page):
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_every_page_fits_a_narrow_window_fetches_nothing_and_runs_no_log(library, url, page):
    library.solve("Cancel order 9", {"get_order": lambda order_id: {}, "cancel_order": dict})
    id = next(one.id for one in library._store.episodes.summaries() if one.scope == PLANNED.scope)
    fetched, complaints = [], []
    page.on("request", lambda request: fetched.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: complaints.append(what))
    page.set_viewport_size({"width": 360, "height": 640})
    paths = ["/", "/queue", "/skills/cancel", "/skills/waits", "/skills/waits/edit", "/savings"]
    for path in [
        *paths,
        "/skills/cancel/edit",
        "/skills/cancel/retire",
        "/episodes",
        f"/episodes/{id}",
    ]:
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.title() != "ran"
    assert MARKUP in page.inner_text("main")
    assert not complaints
    assert all(address.startswith(f"{url}/") for address in fetched)


def test_a_graphs_words_stay_inside_its_boxes_and_dark_is_dark(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/skills/cancel")
    spare = "g => g.querySelector('path').getBBox().width - g.getBBox().width"
    assert [state.evaluate(spare) for state in page.locator(".graph g").all()] == [0] * 5
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 21, 24)"


def test_search_edit_and_approve_by_keyboard_alone(store, page):
    page.goto("/")
    page.keyboard.press("/")
    page.keyboard.type("waits")
    enter(page)
    page.keyboard.press("j")
    enter(page)
    tab_to(page, "Edit")
    enter(page)
    tab_to(page, "Review the change")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Control+End")
    page.keyboard.type("Check / twice, jk.")
    page.keyboard.press("Tab")
    enter(page)
    tab_to(page, "Save and approve")
    enter(page)
    said = "You saved your edit as version 2. waits is active, at version 2."
    assert page.get_by_role("status").inner_text() == said
    assert (
        current(store, "waits").files["SKILL.md"].endswith(f"{MARKUP}\nCheck / twice, jk.".encode())
    )


def test_an_edit_of_an_old_version_stays_in_the_editor(store, page):
    page.goto("/skills/refund/edit")
    page.get_by_label("SKILL.md").fill("\n我的 words")
    edit(store, b"Theirs.\n")
    with page.expect_navigation():
        page.get_by_role("button", name="Review the change").click()
    assert "has changed since" in page.get_by_role("alert").inner_text()
    assert page.locator("ins").inner_text() == "Theirs."
    assert page.get_by_label("SKILL.md").input_value() == "\n我的 words"


def test_another_site_cannot_read_frame_or_post(store, url, page):
    page.goto("/skills/waits")
    form = page.locator("form.actions").evaluate("form => form.outerHTML")  # token and all
    html = form.replace('action="/', f'action="{url}/') + f'<iframe src="{url}/"></iframe>'

    async def other_site(scope, receive, send):
        if scope["type"] == "http":
            await HTMLResponse(html)(scope, receive, send)

    with serving(other_site) as elsewhere:
        page.goto(elsewhere)
        assert (
            page.evaluate("url => fetch(url).then(() => 'read', () => 'refused')", url) == "refused"
        )
        assert not page.frames[1].url.startswith(url)
        with page.expect_navigation() as posted:
            page.get_by_role("button", name="Approve").click()
    assert posted.value.status == 403
    assert current(store, "waits").state == "candidate"


def test_a_second_click_does_not_approve_the_next_card(store, page):
    learn(store, *(draft("New.", name, lacks="it is new") for name in ("wb", "wc")))
    page.goto("/queue")
    with page.expect_navigation():
        page.get_by_role("button", name="Approve").first.click()
    button = page.get_by_role("button", name="Approve").first
    # The clock is set by hand, since a loaded machine may take longer than the pause lasts.
    page.evaluate("document.querySelector('.unhurried').classList.toggle('unhurried')")
    button.evaluate("b => (b.offsetTop, b.form.classList.add('unhurried'))")
    button.evaluate("b => b.getAnimations().forEach(a => (a.pause(), a.currentTime = 600))")
    box = button.bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    assert not button.evaluate("b => b.form.ariaBusy")
    assert current(store, "waits").state == "candidate"
    button.evaluate("b => b.getAnimations().forEach(a => a.finish())")
    with page.expect_navigation():
        page.mouse.click(box["x"] + 5, box["y"] + 5)
    assert current(store, "waits").state == "active"


def test_a_threshold_is_changed_on_a_phone_where_drawings_can_be_read(browser, paying):
    library = paying.library
    with serving(review_app(library._opened)) as url, browser.new_context(base_url=url) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.set_viewport_size({"width": 360, "height": 640})
        page.goto("/skills/pay-back/edit")
        page.get_by_label("The price counts as low up to").fill("fifty")
        page.get_by_label("The price counts as high from").fill("150.01")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert page.evaluate("document.activeElement.value") == "fifty"
        page.get_by_label("The price counts as low up to").fill("$150")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert page.locator("#impact .card").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        with page.expect_navigation():
            page.get_by_role("button", name="Save").click()
        assert pay_back(library, 123)[1] == ["pay 123"]
        height = "t => parseFloat(getComputedStyle(t).fontSize) * t.getScreenCTM().a"
        for path, labels in (("/skills/pay-back", ".graph text"), ("/savings", ".chart text")):
            page.goto(path)
            assert min(text.evaluate(height) for text in page.locator(labels).all()) >= 11
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
