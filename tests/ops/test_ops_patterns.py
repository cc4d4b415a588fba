"""Regular expressions mean what they do to RE2, in ONNX Runtime, or else they are refused."""

import random

import numpy as np
import onnxruntime
import pytest

from library import Error, Session
from ops_cases import case, given, grid, microsoft, suite
from support import CPU, onnxruntime_session

LETTERS = [*"aaabbcAB kK_1-.\n\0", *"éÉ\u017f\u212a\u03c3ςΣ字😀"]
SPELLED_ATOMS = r"""
    \d \D \w \W \s \S \pL \PL \p{Lu} \p{^Ll} \P{^N} \p{Any} \n \. \- \_ \0 \141 \x62 \x{e9}
    [ab] [^a] [a-c] []a] [^]a] [a-] [\d-x] [^\W1] [K-k] [é-字] [^\x00-\x{10FFFF}] [\PL\n]
    [[:alpha:]] [[:^upper:]1] [^[:space:][:punct:]] [[:a] \Qa.\E \Q\E { {,2} } ]
    (?i) (?s) (?m) (?-i) (?U) () (|a)
"""
ATOMS = [*"aaabbbcAk _1-.é字😀ςS", *SPELLED_ATOMS.split()]
ASSERTIONS = ["^", "$", r"\b", r"\B", r"\A", r"\z", "(?m:^)", "(?m:$)"]
REPEATS = [
    *"*+?",
    "*?",
    "+?",
    "??",
    "{2}",
    "{0}",
    "{1,}",
    "{2,}",
    "{0,2}",
    "{1,4}",
    "{2,3}?",
    "{01}",
]
OPENERS = ["(", "(", "(?:", "(?i:", "(?s-i:", "(?m:", "(?P<n{}>", "(?<m{}>"]
NOISE = [*r"\()[]{}|*+?^$-:,<>=!&01289abdipsxzEPQZ", "(?", "[:", ":]", r"\p", r"\x", "é"]


def texts(*items):
    return np.array(items, object)


def random_pattern(rng, atoms, depth=2):
    def term():
        if depth and rng.random() < 0.3:
            opener = rng.choice(OPENERS).format(rng.getrandbits(30))
            return f"{opener}{random_pattern(rng, atoms, depth - 1)})"
        return rng.choice(ASSERTIONS if rng.random() < 0.12 else atoms)

    def sequence():
        count = rng.randint(1, 3)
        return "".join(term() + rng.choice(REPEATS) * (rng.random() < 0.4) for _ in range(count))

    return "|".join(sequence() for _ in range(rng.choice((1, 1, 2, 3))))


def random_cases(seed):
    """Few letters make long matches likely, and noise tries the syntax."""
    rng = random.Random(seed)
    letters, atoms = (LETTERS, ATOMS) if seed % 2 else ("ab ", [*"ab .", "[ab]"])
    pattern, other = random_pattern(rng, atoms), random_pattern(rng, atoms, 0)
    if seed % 5 == 0:
        letters, pattern = NOISE, "".join(rng.choices(NOISE, k=rng.randint(1, 7)))
    x = texts(*("".join(rng.choices(letters, k=count // 8)) for count in range(7, 90)), pattern)
    yield case("RegexFullMatch", x, pattern=pattern)
    if r"\B" in pattern + other:  # RE2 also finds it inside a character
        x = texts(*filter(str.isascii, x))
    options = {"mark": rng.randint(0, 1), "mincharnum": rng.randint(1, 2), "pad_value": "#"}
    if pattern != ".":
        yield microsoft("Tokenizer", x, tokenexp=pattern, **options)
    yield microsoft("Tokenizer", x, separators=[pattern, other][: rng.randint(1, 2)], **options)


def disagreement(sample):
    model, feed = sample.build()
    try:
        theirs = onnxruntime_session(model).run(None, feed)[0].tolist()
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
        theirs = "refused"
    try:
        ours = Session(model, CPU).run(feed)["y0"].tolist()
    except Error:
        ours = "refused"
    return ours != theirs and str(sample.attributes)


@pytest.mark.library
@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.full)])
def test_random_patterns_match_as_in_onnxruntime(count):
    samples = (sample for seed in range(count) for sample in random_cases(seed))
    assert list(filter(None, map(disagreement, samples))) == []


@suite
def test_classes_over_all_of_unicode():
    everything = "".join(map(chr, (*range(0xD800), *range(0xE000, 0x110000))))
    for pattern in (
        r"\pL+",
        r"\p{Mn}+|\pN+",
        r"\pC+",
        r"(?i)\p{Lu}+",
        r"(?i)\P{Ll}+",
        r"[\pS\pP]+",
    ):
        options = {"mark": 0, "mincharnum": 1, "pad_value": ""}
        yield microsoft("Tokenizer", texts(everything), tokenexp=pattern, **options)


@suite
def test_large_patterns_and_long_texts():
    words = [f"w{number}x" for number in range(1000)]
    for pattern, x in (
        ("a{1000}", texts("a" * 999, "a" * 1000)),
        (r"\w{3,1000}", texts("a" * 1000, "a" * 1001, "aa", "a" * 515)),
        (rf"\b(?:{'|'.join(words[:900])})\b", texts("w899x", "w900x")),
        ("(" * 100 + "a" + ")*" * 100, texts("aa", "b")),
        ("(a+)+b|(a|aa)*c", texts("a" * 100_000, "a" * 100_000 + "c")),
        ("", texts("", "a")),
    ):
        yield case("RegexFullMatch", x, pattern=pattern)


@suite
def test_what_is_refused():
    for pattern, refusal in (
        ("a(", 'pattern "a(": a ( lacks its )'),
        (r"(a)\1", "no back references"),
        ("a(?=b)", "look-ahead"),
        ("a*+", "possessive"),
        ("[z-a]", "z-a runs backwards"),
        ("(a{100}){11}", "more than 1000 times"),
        (b"a\xff", "not valid UTF-8"),
        (r"\C", r"\C"),
        (r"\p{Greek}", r"\p{Greek} is not supported"),
        ("(" * 200 + ")" * 200, "nested too deeply"),
        ("a" + "*(?i)" * 400, "nested too deeply"),
        ("(a?){1000}" * 20, "too large"),
        (r"\pL" * 20_000, "too large"),
        (r"\b" * 40, "too many assertions"),
    ):
        yield case("RegexFullMatch", texts("a"), pattern=pattern, refusal=refusal)
    yield case("RegexFullMatch", texts(b"\xed\xa0\x80"), pattern="a", refusal="not valid UTF-8")


@suite
def test_tokenizers():
    x = texts("Ab, cd;é 字字", "", " a ", "x").reshape(2, 2)
    for options in grid(mark=[0, 1], pad_value=["#"], mincharnum=[1]):
        for rule in ({"tokenexp": "."}, {"separators": [""]}, {"separators": [" ", "[,;]"]}):
            for part in (x, x[0, 1:]):
                yield microsoft("Tokenizer", part, **rule, **options)
        none = given(np.empty((0, 0), object))
        yield microsoft("Tokenizer", texts(), tokenexp="a", **options, oracle=none)
    yield microsoft("Tokenizer", x, **options, refusal="separators or tokenexp")
    yield microsoft("Tokenizer", x[None], tokenexp="a", **options, refusal="1 or 2 axes")
    yield microsoft("Tokenizer", texts(b"\x80"), tokenexp=".", **options, refusal="not valid UTF-8")
