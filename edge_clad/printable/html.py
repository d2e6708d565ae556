"""The blocks of a document. A plain `str` is always escaped, so that users' text stays text."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from markupsafe import Markup, escape

from edge_clad.imaging.files import Pixels, encode_image

_STYLE = Path(__file__).with_name("style.css")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def tag(name: str, /, *content: object, **attributes: object) -> Markup:
    """An element. An attribute's underscores become hyphens, and a last one is dropped: `class_`, `text_anchor`."""
    written = (Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items())
    opening = Markup("<{}{}>").format(name, Markup().join(written))
    if name in ("img", "meta"):
        return opening
    return opening + Markup().join(map(escape, content)) + Markup("</{}>").format(name)


def document(title: str, *blocks: Markup) -> bytes:
    """A file that loads nothing and runs nothing."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        tag("style", Markup(_STYLE.read_text(encoding="utf-8"))),
    )
    page = tag("html", head, tag("body", tag("h1", title), *blocks), lang="en")
    return f"<!doctype html>\n{page}\n".encode(errors="backslashreplace")


def section(title: str, *blocks: Markup) -> Markup:
    return tag("section", tag("h2", title), *blocks)


def paragraph(text: str) -> Markup:
    return tag("p", text)


def figures(values: Mapping[str, object]) -> Markup:
    """Headline numbers, each under its label."""
    return tag("dl", *(tag("div", tag("dt", label), tag("dd", value)) for label, value in values.items()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("thead", tag("tr", *(tag("th", title) for title in header))), tag("tbody", *body))


def picture(image: Pixels | bytes, caption: str) -> Markup:
    """`image` is pixels or a JPEG, and goes into the file at its own size."""
    jpeg = image if isinstance(image, bytes) else encode_image(image, ".jpg")
    address = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return tag("figure", tag("img", src=address, alt=""), tag("figcaption", caption))


def gallery(pictures: Iterable[Markup]) -> Markup:
    return tag("div", *pictures, class_="gallery")


def columns(*blocks: Markup) -> Markup:
    return tag("div", *(tag("div", block) for block in blocks), class_="columns")
