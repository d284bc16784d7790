"""The console as a browser without scripts sees it."""

import re
from html.parser import HTMLParser
from urllib.parse import parse_qs, urlsplit

import requests


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.response, self.status, self.html = response, response.status_code, response.text
        self.path = urlsplit(response.url).path
        self.tags, self.links, self.forms, self._words = [], [], [], []
        self.feed(self.html)
        self.text = re.sub(r"\s+", " ", "".join(self._words))

    def handle_starttag(self, tag, attributes):
        named = dict(attributes)
        self.tags.append((tag, named))
        if tag == "a":
            self.links.append(named["href"])
        elif tag == "form":
            self.forms.append({})
        elif tag == "input" and (named.get("type") != "checkbox" or "checked" in named):
            self.forms[-1][named["name"]] = named.get("value", "on" if "checked" in named else "")

    def handle_data(self, data):
        self._words.append(data)

    @property
    def fields(self):
        return self.forms[-1]

    @property
    def invalid(self):
        return [named["name"] for _, named in self.tags if "aria-invalid" in named]


class Console:
    def __init__(self, url, key=None):
        self.url = url
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.headers["Connection"] = "close"
        if key:
            assert self.submit("/sign-in", key=key).path != "/console/sign-in"

    def address(self, path):
        return f"{self.url}/console{path.removeprefix('/console')}"

    def get(self, path, **params):
        return Page(self.session.get(self.address(path), params=params, timeout=30))

    def post(self, path, fields, **options):
        return Page(self.session.post(self.address(path), fields, timeout=30, **options))

    def submit(self, path, /, **typed):
        return self.post(path, self.get(path).fields | typed)

    def crawl(self, start, within=""):
        """One page of each kind that links lead to, by its address."""
        pages, kinds, waiting = {}, set(), [start]
        while waiting:
            address = waiting.pop(0)
            if (kind := _kind_of(address)) not in kinds:
                kinds.add(kind)
                pages[address] = self.get(address)
                waiting += [each for each in pages[address].links if each.startswith(f"/console{within}")]
        return pages


def _kind_of(address):
    parts = urlsplit(address)
    query = parse_qs(parts.query)
    path = re.sub(r"/(orders|keys)/[^/]+/(intents/[^/]+/)?", r"/\1/*/", parts.path)
    return (
        path,
        *(str(query.get(name)) for name in ("view", "outcome", "state", "span", "gateway")),
        "delivery" in query,
    )
