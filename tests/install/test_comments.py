"""Settings with comments and trailing commas are edited around them."""

import pytest

from swarm_bus.errors import Invalid
from swarm_bus.install import disk
from swarm_bus.install.json_edit import JsonText

TEXTS = [
    '// top\n{\n  "a": "http://x/*y*/,]" // why, "really"\n}\n// end',
    '\ufeff{\r\n\t"a": [1, 2,], // one\r\n\t/* "b": 2,\r\n\t} */\r\n}\r\n',
    '{\n  "a": 1,\n}',
    '{"a": 1 /* one */}',
    '{"a": 1 // one\n}',
    '{"a" /* : */ : /* { */ "\\\\"}',
    "{ // nothing yet\n}",
    "{/* nothing yet */}",
]


@pytest.mark.parametrize("text", TEXTS)
def test_what_is_added_and_removed_leaves_every_byte(text):
    document = JsonText(text)
    before = document.get([])
    document.add([], [], key="new")
    document.add(["new"], {"url": "a//b"})
    assert JsonText(document.text).get([]) == {**before, "new": [{"url": "a//b"}]}
    document.remove(["new"])
    assert document.text == text


def test_a_comment_stays_on_its_line():
    document = JsonText('{\n  "a": 1 // one\n}')
    document.add([], 2, key="b")
    assert document.text == '{\n  "a": 1, // one\n  "b": 2\n}'


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize(
    "text", ["[ // a\n0, // b\n1, // c\n2] // d", "[/* a */0/* b */,1 // c\n,2, // d\n]"]
)
def test_the_comments_around_a_removed_item_stay(text, index):
    document = JsonText(text)
    document.remove([index])
    assert document.get([]) == [number for number in range(3) if number != index]
    assert [letter for letter in document.text if letter.isalpha()] == list("abcd")


def test_comments_are_refused_unless_the_host_allows_them(tmp_path):
    path = tmp_path / "settings.json"
    path.write_text("/* a\nb */ {}")
    assert disk.read_json(path, allows_comments=True) == path.read_text()
    with pytest.raises(Invalid, match="line 1"):
        disk.read_json(path)
    path.write_text("/* a\nb */ {} /* never closed")
    with pytest.raises(Invalid, match="line 2"):
        disk.read_json(path, allows_comments=True)
