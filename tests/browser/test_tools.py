"""The browser tools, in real Chromium, on pages served from this process."""

import asyncio
import json
import random
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import etude
from etude.browser import Browser
from etude.browser.chromium import find_chromium
from examples.recording import Recorder, write_log

pytestmark = pytest.mark.slow

SAY = "<script>said = []; say = what => said.push(what)</script>"


class Site(ThreadingHTTPServer):
    def __init__(self):
        pages = self.pages = {}

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                page = pages.get(self.path)
                self.send_response(200 if page else 404)
                self.send_header("Content-Type", "text/html; charset=utf-8")
                self.end_headers()
                self.wfile.write((SAY + (page() if callable(page) else page or "Gone")).encode())

            def log_message(self, *arguments):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"


@pytest.fixture(scope="module")
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright", reason="needs the browser extra")
    try:
        find_chromium()
    except etude.EtudeError as error:
        pytest.skip(str(error))
    with Browser(seconds=5) as started:
        yield started


@pytest.fixture
def show(site, browser):
    def show(html):
        site.pages["/"] = html
        return browser.open_page(site.url + "/")["elements"]

    return show


def test_a_page_is_read_as_roles_and_names(show):
    assert show("""
        <h1>Shop</h1><div><div><p>Read <a href=/terms>the terms</a> first.</p></div></div>
        <p hidden>Secret</p><label for=x7>姓名：</label><input id=x7 value=王>
        <p><span>Pin</span><input type=password value=abc></p>
        <label><input type=checkbox checked> Gift</label>
        <select aria-label=Size><option>S<option selected>M</select>
        <table><tr><td>Mug<td>12<td><button disabled>Buy</button></table>
    """) == [
        {"role": "heading", "name": "Shop"},
        {
            "role": "text",
            "name": "Read the terms first.",
            "children": [{"role": "link", "name": "the terms"}],
        },
        {"role": "textbox", "name": "姓名", "value": "王"},
        {"role": "textbox", "name": "Pin", "value": "•••", "type": "password"},
        {"role": "checkbox", "name": "Gift", "checked": True},
        {"role": "combobox", "name": "Size", "value": "M", "options": ["S", "M"]},
        {
            "role": "table",
            "name": "",
            "children": [
                {
                    "role": "row",
                    "name": "",
                    "cells": ["Mug", "12", ""],
                    "children": [{"role": "button", "name": "Buy", "disabled": True}],
                }
            ],
        },
    ]


def test_a_form_is_filled_in_and_text_stays_text(show, browser):
    show("""<form onsubmit="say([...new FormData(this).values()]); return false">
        <label>Day <input type=date name=d></label><label>Size <select name=s>
        <option>S<option>M</select></label><input placeholder=Note name=n value=old></form>
        <script>document.forms[0].append(document.createElement("button"))</script>""")
    note = '"); say(`x`) <b>你好'
    browser.type_text("2026-03-04", name="Day")
    browser.select("m", name="Size")
    browser.type_text(note, name="note")
    browser.press("Enter")
    assert browser.evaluate("said") == [["2026-03-04", "M", note]]


def test_an_ambiguous_target_is_refused_until_it_is_narrowed(show, browser):
    row = "<tr><td>{0}<td><button onclick=\"say('{0}')\">Delete</button>"
    show(f"<table>{row.format('Ada')}{row.format('Bo')}<tr><td>Cy<td>Locked</table>")
    with pytest.raises(etude.EtudeError, match=r"ambiguous.*`within`"):
        browser.click("Delete")
    with pytest.raises(etude.EtudeError, match="number 3: the page has 2"):
        browser.click("Delete", nth=3)
    browser.click("Delete", within="Bo")
    browser.click("Delete", nth=1)
    assert browser.evaluate("said") == ["Bo", "Ada"]


def test_a_row_without_the_button_does_not_borrow_its_neighbours(show, browser):
    show("<ul><li><p>Ada</p><button onclick=say(1)>Delete</button><li><p>Cy</p></ul>")
    with pytest.raises(etude.EtudeError, match='no element "Delete" within "Cy"'):
        browser.click("Delete", within="Cy")
    assert browser.evaluate("said") == []


def test_errors_say_what_there_is(show, browser, site):
    show("<button>Save draft</button><select><option>S<option>M</select>")
    with pytest.raises(etude.EtudeError, match='nearest are: button "Save draft"'):
        browser.click("Save")
    with pytest.raises(etude.EtudeError, match='options are: "S", "M"'):
        browser.select("XL")
    with pytest.raises(etude.EtudeError, match="status 404"):
        browser.open_page(site.url + "/nothing")


def test_late_covered_and_wordless_elements_are_clicked(show, browser):
    show("""<button style="position:absolute;left:0;top:0;width:99px" onclick="say('under');
        setTimeout(() => late.hidden = false, 300)">Under</button>
        <button style="position:absolute;left:30px;top:0;width:99px" onclick=say(0)>Over</button>
        <br><br><div id=late hidden onclick="say('icon')"
        style="cursor:pointer;width:9px;height:9px;background:url(/trash-can.png)"></div>""")
    browser.click("Under")
    browser.click("trash can")
    assert browser.evaluate("said") == ["under", "icon"]


def test_a_question_from_the_page_is_answered_no_unless_confirmed(show, browser):
    show("<button onclick=\"say(confirm('Sure?'))\">Wipe</button>")
    assert browser.click("Wipe") == "Done. The page asked, and was told no: Sure?"
    browser.click("Wipe", confirm=True)
    assert browser.evaluate("said") == [False, True]


def test_a_link_is_followed(show, browser, site):
    site.pages["/next"] = "<h1>Next</h1>"
    show("<a href=/next>Go</a>")
    assert browser.click("Go") == "Done. Another page is open."
    assert browser.read_page()["elements"] == [{"role": "heading", "name": "Next"}]


def test_a_long_page_is_cut_and_says_so(show, browser):
    show("".join(f"<p>Line {number} of many</p>" for number in range(3000)))
    assert "within" in browser.read_page()["note"]
    assert browser.read_page("line 2999")["elements"] == [
        {"role": "text", "name": "Line 2999 of many"}
    ]


@pytest.mark.parametrize("url", ["file:///page.html", "javascript:1", "data:,x", "shop", None])
def test_only_web_addresses_are_opened(url):
    with pytest.raises(etude.EtudeError, match="starts with http"):
        Browser().open_page(url)


def test_what_is_missing_is_named(browser, monkeypatch):
    monkeypatch.setenv("ETUDE_CHROMIUM", "no-such-browser")
    with pytest.raises(etude.EtudeError, match=r"no Chromium at no-such-browser.*ETUDE_CHROMIUM"):
        Browser().read_page()
    monkeypatch.setitem(sys.modules, "playwright.sync_api", None)
    with pytest.raises(etude.EtudeError, match="`browser` extra"):
        Browser().read_page()


def shifting_form():
    """Its ids, classes and order are new at each visit."""
    fields = [
        f"<p class=c{id}><label for=f{id}>{label}</label><input id=f{id} name={label}></p>"
        for label, id in zip(["Guest", "Room"], random.sample(range(10**6), 2), strict=True)
    ]
    random.shuffle(fields)
    done = "document.body.append(`Booked ${Guest.value} ${Room.value}`); return false"
    return f'<form onsubmit="{done}">{"".join(fields)}<button>Book</button></form>'


def test_a_learned_skill_survives_a_page_whose_ids_change(browser, site, tmp_path):
    random.seed(0)
    site.pages["/book"] = shifting_form
    runs = []
    for number in range(16):
        guest, room = f"{chr(97 + number)}.lee@example.com", str(101 + 7 * number)
        agent = Recorder(f"Put {guest} in room {room}", browser.tools)
        agent.open_page(url=site.url + "/book")
        agent.type_text(text=guest, name="Guest")
        agent.type_text(text=room, name="Room")
        agent.click(name="Book")
        agent.read_page()
        runs.append({"success": True, "messages": agent.messages})
    policy = {"read_only": ["open_page", "read_page"], "may_write": ["click", "type_text"]}
    library = etude.Library(tmp_path / "library", **policy)
    library.learn(write_log(tmp_path / "runs.jsonl", runs))

    solution = asyncio.run(library.asolve("Put ada@example.com in room 305", browser.tools))
    assert (solution.status, solution.model_calls) == ("done", 0), solution.reason
    assert browser.read_page("Booked")["elements"][0]["name"] == "Booked ada@example.com 305"

    command = [sys.executable, "-m", "etude", "solve", "Put bo@example.com in room 12", "--json"]
    command += ["--tools", "etude.browser", "--library", tmp_path / "library"]
    command += ["--read-only", "open_page,read_page", "--may-write", "click,type_text"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "Booked bo@example.com 12" in json.loads(ran.stdout)["answer"]
