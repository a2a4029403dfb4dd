import pytest

from emlr_kit.widgets import explore
from tests.browser import open_browser, page_in


@pytest.fixture(scope="module")
def browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def page(browser):
    options = {"viewport": {"width": 1300, "height": 1800}, "offline": True}
    with page_in(browser, permissions=["clipboard-read", "clipboard-write"], **options) as page:
        yield page


@pytest.fixture
def show(page, tmp_path):
    """Open an explorer's saved page."""

    def show(model, X, y=None, rows=(), **options):
        explorer = explore(model, X, y, **options)
        explorer.selected_rows = rows
        explorer.save_html(tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_selector(".emlr-leaf")
        page.wait_for_function("!document.querySelector('.emlr-chart:not(:has(.emlr-axes))')")
        return page

    return show
