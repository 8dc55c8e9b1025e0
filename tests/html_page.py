"""A parser for the HTML reports."""

from html.parser import HTMLParser

# A spreadsheet formula, an HTML element and invalid mathtext in one valid file name.
UNSAFE_TEXT = "=1+1<img src=x onerror=alert(1)>$\\frac$"


class HtmlPage(HTMLParser):
    """The text of an HTML file, and the URLs in its `src` and `href` attributes."""

    def __init__(self, path):
        super().__init__()
        self.text = ""
        self.urls = []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, _tag, attributes):
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text
