"""One interface on two shops, in real Chromium. The model's replies are a script's."""

import re

import pytest
from scripted_model import call

import etude
from etude.browser.chromium import find_chromium
from etude.labs.practice.exercises import practise
from etude.tools.environment import World
from examples.sites import North, Purchase, South

pytestmark = pytest.mark.slow

METHODS = '''
def find_product(product: str) -> None:
    """Open a product's page."""
    type_text(text=product, name="{shop.search}")
    click(name="{shop.find}")
    click(name=product, role="link")

def order_in_size(size: str) -> None:
    """Order the product that is open."""
    {choose}
    click(name="{shop.add}")
    click(name="{shop.check_out}")
'''
BUY = '''
def buy(product: str, size: str) -> None:
    """Buy a product in a size."""
    find_product(product)
    order_in_size(size)
'''
DROP_DOWN, RADIO = 'select(option=size, name="Size")', 'click(name=size, role="radio")'


@pytest.fixture
def shops():
    pytest.importorskip("playwright", reason="needs the browser extra")
    try:
        find_chromium()
    except etude.EtudeError as error:
        pytest.skip(str(error))
    north, south = North(), South()
    yield north, south
    north.close()
    south.close()


def wanted(text):
    return re.search(r"Buy the (.+?) in size (\w+)", text).groups()


def shopper(shop):
    def act(request):
        product, size = wanted(request.text)
        steps = [
            call("type_text", text=product, name=shop.search),
            call("click", name=shop.find),
            call("click", name=product, role="link"),
            call("select", option=size) if isinstance(shop, North) else call("click", name=size),
            call("click", name=shop.add),
            call("click", name=shop.check_out),
        ]
        looking = [one for step in steps for one in (call("read_page"), step)]
        return [*looking, "It is ordered."][len(request.results)]

    return act


def writes(code):
    return lambda request: {"code": code, "call": f"buy{wanted(request.data['run'])}"}


def test_a_second_site_needs_only_its_own_methods(shops, scripted):
    (north, south), library = shops, etude.Library(".etude", scripted.name, ["read_page"], ["*"])

    def session(shop, site, models=library._models):
        return practise(library._store, World(shop), models, {"site": site}, 3, 50)

    def buy(shop, site):
        shop.reset(None)
        library.run("buy", shop.tools(), product="Silk robe", size="Large", scope={"site": site})
        return shop.orders

    scripted.on("act", shopper(north))
    scripted.on("induce", writes(METHODS.format(shop=North, choose=DROP_DOWN) + BUY))
    assert len(session(north, "north").exercises) == 1
    assert buy(north, "north") == [[Purchase("Silk robe", "Large")]]

    assert session(south, "south", library._models.dry()).missing == [
        "find_product",
        "order_in_size",
    ]
    with pytest.raises(etude.EtudeError, match="find_product"):
        buy(south, "south")
    scripted.on("act", shopper(south))
    scripted.on("induce", writes(METHODS.format(shop=South, choose=DROP_DOWN)))
    scripted.on("hone", {"code": METHODS.format(shop=South, choose=RADIO)})
    assert session(south, "south").missing == []
    asked = scripted.asked("induce")[1].data
    assert "def order_in_size(size: str)" in asked["missing_methods"]
    assert "order_in_size(size)" in asked["skills"] and "Add to cart" not in str(asked)
    assert "There is no" in scripted.asked("hone")[0].data["what_was_wrong"]
    assert buy(south, "south") == [[Purchase("Silk robe", "Large")]]

    found = {s.name: (dict(s.scope), s.version) for s in library._store.skills.load(state="active")}
    assert found == {
        "buy": ({}, 1),
        **{method: ({}, 1) for method in ("find-product", "order-in-size")},
        **{
            f"{method}-{site}": ({"site": site}, 1)
            for method in ("find-product", "order-in-size")
            for site in ("north", "south")
        },
    }
