from xml.etree import ElementTree

import numpy as np

from edge_clad.printable import html
from edge_clad.printable.charts import Axis, bar_chart, line_chart, stacked_chart


def shapes(chart, name):
    return [each.attrib for each in ElementTree.fromstring(chart).iter(name)]


def test_users_text_stays_text_in_every_block():
    text = '"><b>\udcff'
    blocks = (
        html.section(text, html.paragraph(text), html.figures({text: text}), html.table([text], [[text]])),
        html.columns(html.gallery([html.picture(np.zeros((8, 8, 3), np.uint8), text)])),
        line_chart({text: [(0, 1)]}, Axis(text), Axis(text), {text: 0}),
        bar_chart({text: 1}),
    )
    page = html.document(text, *blocks).decode()
    assert "<b>" not in page and page.count("&#34;&gt;&lt;b&gt;\\udcff") == 16


def test_a_line_spans_its_axes_and_breaks_where_a_value_is_missing():
    chart = line_chart({"yield": [(0, 0), (5, 0.5), (7, None), (10, 1)]}, Axis("hour"), Axis("share", "{:.0%}".format))
    assert [each["points"] for each in shapes(chart, "polyline")] == [
        "62.0,190.0 62.0,190.0 376.0,109.0",
        "690.0,28.0 690.0,28.0",
    ]
    assert ">60%<" in chart


def test_columns_and_bars_are_in_proportion():
    chart = stacked_chart({"good": [6, 0], "defect": [3, 3]}, [0, 1, 2], Axis("hour"), Axis("parts", high=9))
    assert [(each["y"], each["height"]) for each in shapes(chart, "rect")] == [
        ("82.0", "108.0"),
        ("28.0", "54.0"),
        ("136.0", "54.0"),
    ]
    assert [float(each["width"]) for each in shapes(bar_chart({"a": 4, "b": 1}), "rect")] == [460, 115]


def test_charts_of_nothing_are_empty():
    assert shapes(line_chart({}, Axis("x"), Axis("y")), "polyline") == []
    assert shapes(stacked_chart({"good": [0]}, [0, 1], Axis("x"), Axis("y")), "rect") == []
