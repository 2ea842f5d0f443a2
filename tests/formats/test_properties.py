"""Each reader gives cases or a clear error, whatever the text."""

import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REPOSITORY

from goldendb.formats import SUFFIXES, read_cases
from goldendb.formats.context import ReadContext
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import GoldenDBError
from goldendb.model.targets import BACKENDS
from goldendb.store.documents import encode
from goldendb.store.folder.records import parse_record

TOKEN = re.compile(r"""\w+(?:\.\d+)?|"[^"\n]*"|\s+|.""", re.DOTALL)
AWKWARD = [
    *[
        "",
        "0",
        "-1",
        "1.5",
        "1e999",
        "nan",
        "inf",
        "0x",
        "4294967296",
        "9" * 30,
        "9" * 5000,
        "true",
        "null",
        "~",
    ],
    *[
        "[]",
        "{}",
        "[[]]",
        '""',
        '"n / 0"',
        '"2 ** 99999"',
        '"${"',
        '"../x"',
        '"/"',
        "*a",
        "&a",
        "!!set",
        "1979-05-27",
    ],
    *["\n", "\0", "\\", "²", "٣", "é", "[" * 400, "(" * 400, "{" * 400, *"[](){}=,:\"'#-"],
]
# Well-formed in TOML and in YAML, so that they get past the parser.
VALUES = ["0", "-1", "1.5", "-0.0", "1e300", "inf", "nan", "true", "4294967297", str(2**63 - 1), "1979-05-27"]
VALUES += [
    "[]",
    "[[]]",
    "[0]",
    "[-1]",
    "[1, 2, 3, 4]",
    '[1, "a"]',
    "[1.5]",
    "[[1], 2]",
    "[{}]",
    "{}",
    '[["a", "bool", 0]]',
]
VALUES += [
    f'"{text}"'
    for text in ("", "1 / 0", "9 ** 99", "(-1) ** 0.5", "cdiv(1)", "min()", "${", "${x}", "..", "/")
]
VALUES += [
    f'"{text}"' for text in ("a.npy", "a:b", "\\u0000", "bool", "uint8", "complex64", "bfloat16", "out", "n")
]
VALUE = re.compile(r"""(?:(?<== )|(?<=: ))(?=("[^"]*"|\[[^][]*\]|\{[^{}]*\}|[\w.+-]+))""")
KINDS = [".case.toml", ".slang", ".test"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Real files, so that the changed text gets past the first checks and finds its neighbours."""
    root = shutil.copytree(REPOSITORY / "corpus", tmp_path_factory.mktemp("readers") / "corpus")
    return root, {kind: sorted(root.rglob(f"*{kind}")) for kind in KINDS}


def read(root, path, data, backend="cpu"):
    original = path.read_bytes() if path.exists() else b""
    path.write_bytes(data)
    try:
        cases = read_cases(path, ReadContext(root, DeviceInfo(backend, "any", "a device", "")))
    finally:
        path.write_bytes(original)
    for case in cases:
        if isinstance(case, Case):
            assert encode(case)[0]  # it can be stored
            assert case.kernel.hash
        else:
            assert case.reason.strip()
            assert "a bug in goldendb" not in case.reason, case.reason
    return cases


def mutated(text, chance):
    """A few tokens of the lines that the reader interprets are replaced, dropped or repeated."""
    lines = text.splitlines(keepends=True)
    telling = [i for i, line in enumerate(lines) if re.match(r"//\s*(TEST|DISABLE)", line)]
    telling = telling or [i for i, line in enumerate(lines) if re.search(r"=|: ", line) and ";" not in line]
    words = [token for line in lines for token in TOKEN.findall(line) if token.strip()]
    for _ in range(chance.randint(1, 2)):
        at = chance.choice(telling or range(len(lines)))
        if (values := list(VALUE.finditer(lines[at]))) and chance.random() < 0.7:
            start, end = chance.choice(values).span(1)
            lines[at] = lines[at][:start] + chance.choice(VALUES) + lines[at][end:]
            continue
        tokens = TOKEN.findall(lines[at]) or [""]
        spot = chance.choice(
            [i for i, token in enumerate(tokens) if token[:1].isalnum() or '"' in token] or [0]
        )
        tokens[spot] = chance.choice(chance.choice([AWKWARD, AWKWARD, words]))
        lines[at] = chance.choice(["".join(tokens)] * 6 + ["", lines[at] * 2])
    return "".join(lines)


@pytest.mark.parametrize("kind", KINDS)
@given(chance=st.randoms(use_true_random=True, note_method_calls=False))
def test_a_changed_file_gives_cases_or_errors(corpus, kind, chance):
    root, files = corpus
    path = chance.choice(files[kind])
    read(root, path, mutated(path.read_text(), chance).encode(), chance.choice(list(BACKENDS)))


@given(suffix=st.sampled_from(SUFFIXES), data=st.binary() | st.text().map(str.encode))
def test_any_bytes_give_cases_or_errors(corpus, suffix, data):
    read(corpus[0], corpus[0] / f"any{suffix}", data)


@pytest.mark.parametrize("kind", KINDS)
def test_a_bom_and_crlf_change_nothing(corpus, kind):
    root, files = corpus
    for path in files[kind]:
        clean = path.read_bytes()
        assert read(root, path, b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n")) == read(root, path, clean)


@given(data=st.binary() | st.text('{}[]":,1 formatcse\n<').map(str.encode))
def test_any_bytes_are_refused_as_a_record_with_a_clear_error(data):
    with pytest.raises(GoldenDBError):
        parse_record(data)
