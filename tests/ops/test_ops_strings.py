"""The operators that read the text of strings, but for those with regular expressions."""

import locale
import subprocess

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from library import Error, Session
from ops_cases import (
    INTEGERS,
    case,
    element_type,
    f32,
    floats,
    given,
    graph_case,
    grid,
    i64,
    integers,
    microsoft,
    suite,
)
from support import CPU, onnxruntime_session, parse_model

STRING = TensorProto.STRING
UTF8 = "C.UTF-8"  # ONNX Runtime's default is en_US.UTF-8, which a machine may lack
REALS = [
    *(
        "0",
        "-0",
        "1.5",
        "+.25",
        "7.",
        " \t-12.5e3",
        "1E-5",
        "1e",
        "1e+",
        "2,5",
        "3 apples",
        "1.2.3",
    ),
    *("inf", "-INF", "+Infinity", "NaN", "0x1.8p1", "0X.8", "0xAe", "0x", "0xg", "000.000125"),
    *("3.4028236e38", "1e300", "65520", "16777217", "0.1" + "0" * 900 + "1", "0e99999999999999"),
    *("9007199254740993." + "0" * 900 + "1", "1" + "0" * 1000 + "e-999"),
]
WHOLES = ["0", "-0", "+7", " \n-1", "256", "100.9", "1e3", "0x10", "010", str(2**63 - 1)]


def texts(*items):
    return np.array(items, object)


def drawn(alphabet, *shape, longest=8, seed=0):
    picks = integers(*shape, longest, low=0, high=len(alphabet) - 1, seed=seed)
    lengths = integers(*shape, low=0, high=longest, seed=seed)
    result = np.empty(shape, object)
    for place in np.ndindex(shape):
        result[place] = "".join(alphabet[at] for at in picks[place][: lengths[place]])
    return result


@suite
def test_joining_and_splitting():
    for first, second in (((2, 1, 3), (4, 1)), ((), (3,)), ((), ()), ((0, 2), (1,))):
        yield case("StringConcat", drawn("aé", *first), drawn("b\0字", *second, seed=1))
    yield case("StringConcat", drawn("a", 2), drawn("a", 3), refusal="cannot be broadcast")
    yield case("StringConcat", drawn("a", 1), f32(1), refusal="Y must hold strings, not float32")
    x = drawn("aab é\t ", 8, 9, longest=14)
    for options in grid(delimiter=[None, "", " ", "aa", "aab", "é"], maxsplit=[None, 0, 2, -1]):
        yield case("StringSplit", x, outputs=2, **options)
    for x in (texts("", " "), drawn("a ", seed=3), drawn("a", 0, 3)):
        yield case("StringSplit", x, outputs=2)
    yield case("StringSplit", drawn("a", *[1] * 8), outputs=2, refusal="more than 8 axes")


@suite
def test_stop_words_and_cases():
    x = texts("The", "the", "ÉTÉ", "été", "Straße", "ΟΔΟΣ", "İı", "ǅ", "", "Ⱥ" * 200, "𐐀")
    for options in grid(
        case_change_action=[None, "LOWER", "UPPER"],
        is_case_sensitive=[0, 1],
        stopwords=[None, ["the", "Été", ""]],
        locale=[UTF8, "C"],
    ):
        yield case("StringNormalizer", x, **options)
    yield case("StringNormalizer", x[None, :2], stopwords=["THE"], locale=UTF8)
    everything = "".join(map(chr, (*range(1, 0xD800), *range(0xE000, 0x20000))))
    for action, expected in (("LOWER", "\u0131i"), ("UPPER", "Iİ")):
        yield case("StringNormalizer", texts(everything), case_change_action=action, locale=UTF8)
        turkish = {"locale": "tr_TR.UTF-8", "oracle": given(texts(expected))}
        yield case("StringNormalizer", texts("Ii"), case_change_action=action, **turkish)
    yield case("StringNormalizer", drawn("a", 2, 2), refusal="must be [C] or [1,C]")
    yield case("StringNormalizer", texts(b"a", b"b\xc3"), refusal="1 is not valid UTF-8 at byte 1")
    yield case("StringNormalizer", x, stopwords=[b"\xff"], refusal="stop word 0 is not valid")


@suite
def test_numbers_to_text_and_back():
    reals = [0, -0.0, 1, -1.5, 1e-5, 1e8, 123456789, 1 / 3, np.nan, np.inf, -np.inf, 1e-40]
    for dtype in (np.float16, np.float32, np.float64):
        with np.errstate(over="ignore"):
            yield case("Cast", np.array(reals).astype(dtype), to=STRING)
        yield case("Cast", texts(*REALS), to=element_type(dtype))
    for dtype in INTEGERS:
        yield case("Cast", integers(2, 5, dtype=dtype), to=STRING)
    for dtype in (*INTEGERS, np.bool_):
        yield case("Cast", texts(*WHOLES), to=element_type(dtype))
    yield case("Cast", np.array([True, False]), to=STRING)
    yield case("Cast", texts("a"), to=STRING)
    yield case("Cast", texts(str(-(2**63))), to=TensorProto.INT64)
    yield case("Cast", texts(str(2**64 - 1)), to=TensorProto.UINT64)
    for narrow in (
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2,
        ml_dtypes.int4,
    ):
        for saturate in (0, 1) if "float8" in narrow.__name__ else (1,):
            there = f"n = Cast<to = {element_type(narrow)}, saturate = {saturate}>(x0)"
            yield graph_case(f"{there}; y0 = Cast<to = 8>(n)", texts("1.3", "-7", "1000000"))
    yield case("CastLike", floats(3), texts("a"))
    yield case("CastLike", texts("1.5"), f32())
    yield graph_case("t = CastLike(x0, x1); y0 = Cast<to = 6>(t)", i64(4, -5), texts())
    for text, to, refusal in (
        ("", TensorProto.FLOAT, '"" is not a number'),
        ("-.e5", TensorProto.DOUBLE, "is not a number"),
        ("1e999", TensorProto.DOUBLE, "is out of range"),
        (".5", TensorProto.INT32, "is not an integer, so it cannot become int32"),
        (str(2**63), TensorProto.INT64, "is out of range"),
        (str(2**64), TensorProto.UINT64, "is out of range"),
        ("x" + "é" * 99, TensorProto.FLOAT, 'é..." is not'),
        (b"x\xff", TensorProto.FLOAT, '"x..." is not'),
    ):
        yield case("Cast", texts(text), to=to, refusal=refusal)


@suite
def test_a_cast_finds_the_strings_of_other_operators():
    for maker in ("t = StringConcat(x0, x0)", "t, n = StringSplit(x0)", "t = Unique(x0)"):
        yield graph_case(f"{maker}; y0 = Cast<to = 7>(t)", texts("12", "3"))
    normalize = f't = StringNormalizer<locale = "{UTF8}">(x0)'
    yield graph_case(f"{normalize}; y0 = Cast<to = 1>(t)", texts("12", "3"), stored=(0,))
    yield graph_case("t, n = StringSplit(x0); y0 = Cast<to = 1>(n)", texts("a b", "c"))
    yield graph_case("t = CastLike(x0, x1); y0 = Cast<to = 7>(t)", texts("1.5"), f32())


@suite
def test_unique_strings():
    x = drawn("bé", 6, 5, 2, longest=1)
    for options in grid(axis=[None, 0, 1, -1], sorted=[0, 1]):
        yield case("Unique", x, outputs=4, **options)
    yield case("Unique", drawn("abé", 200, longest=3), outputs=(0, 3))
    yield case("Unique", texts(), outputs=4)
    yield case("Unique", x, axis=3, refusal="out of range")


@suite
def test_hashes():
    numbers = [integers(9, dtype=dtype) for dtype in (np.int32, np.uint32, np.int64, np.uint64)]
    for x in (drawn("aé字", 4, 9), *numbers, floats(5), floats(5, dtype=np.float64)):
        for options in ({}, {"seed": 42, "positive": 0}):
            yield microsoft("MurmurHash3", x, **options)
    yield microsoft("MurmurHash3", integers(2, dtype=np.int8), refusal="32 or 64 bits")


@suite
def test_n_grams_of_strings():
    pool = {
        "pool_strings": ["a", "é", "a", "", "é", "é", "", "a", "a", "", "é"],
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": [5, 1, 0, 3, 4, 2],
        "weights": [0.5, 2, 3, 5, 7, 11.0],
        "max_gram_length": 3,
    }
    x = drawn("aéb", 3, 40, longest=1)
    for options in grid(
        mode=["TF", "IDF", "TFIDF"], max_skip_count=[0, 2, 99], min_gram_length=[1, 3]
    ):
        yield case("TfIdfVectorizer", x, **pool, **options)
    pool |= {"mode": "TFIDF", "max_skip_count": 1, "min_gram_length": 1}
    for part in (x[0], x[:, :0], x[:, :1]):
        yield case("TfIdfVectorizer", part, **pool)
    yield case("TfIdfVectorizer", x, **pool | {"ngram_indexes": [0, 0, 1, 1, 2, 2], "mode": "TF"})
    yield case("TfIdfVectorizer", i64(1), **pool, refusal="must hold strings")
    for change, refusal in (
        ({"ngram_counts": [0, 2, 7]}, "whole 2-grams"),
        ({"ngram_counts": [0, 12]}, "whole 1-grams"),
        ({"ngram_indexes": [0] * 5, "weights": [1.0] * 5}, "more n-grams"),
        ({"ngram_indexes": [0] * 5 + [-1]}, "-1 is out of range"),
        ({"weights": [1.0]}, "1 weights for 6"),
        ({"pool_strings": ["a"] * 11}, "1-gram twice"),
        ({"pool_int64s": [1]}, "it has both"),
    ):
        yield case("TfIdfVectorizer", x, **pool | change, refusal=refusal)


def cast_map(value, target, form):
    kind = {"TO_FLOAT": "float", "TO_INT64": "int64", "TO_STRING": "string"}[target]
    return parse_model(f"""<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>
        g (map(int64, {value}) x) => ({kind}[1, N] y, float[1, N] z) {{
            y = ai.onnx.ml.CastMap<cast_to = "{target}", map_form = "{form}", max_map = 6>(x)
            z = Cast<to = 1>(y)
        }}""")


@pytest.mark.library
@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
@pytest.mark.parametrize("target", ["TO_FLOAT", "TO_INT64", "TO_STRING"])
def test_a_map_becomes_a_row(target, form):
    feed = {"x": dict(zip((4, 0, 9, 2), f32(-2.75, 1e10, 3, 0.125), strict=True))}
    model = cast_map("float", target, form)
    ours = Session(model, CPU).run(feed).values()
    for mine, theirs in zip(ours, onnxruntime_session(model).run(None, feed), strict=True):
        np.testing.assert_array_equal(mine, theirs, strict=True)


@pytest.mark.library
def test_a_map_of_strings_becomes_numbers():
    """ONNX Runtime's Python package cannot be given such a map."""
    session = Session(cast_map("string", "TO_INT64", "SPARSE"), CPU)
    y = session.run({"x": {5: "12.5", 1: "-3", 7: "8"}})["y"]
    assert y.tolist() == [[0, -3, 0, 0, 0, 12]]
    with pytest.raises(Error, match="negative key -1"):
        session.run({"x": {-1: "1"}})


@pytest.mark.library
def test_numbers_keep_their_point_in_a_locale_with_a_comma(tmp_path):
    source, characters = tmp_path / "source", tmp_path / "characters"
    source.write_text(
        'LC_NUMERIC\ndecimal_point "<U002C>"\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    rows = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    characters.write_text(f"<code_set_name> ASCII\nCHARMAP\n{rows}END CHARMAP\n")
    # It warns of the categories that are left out, and so exits with 1.
    command = ("localedef", "--force", "-i", source, "-f", characters, tmp_path / "comma")
    subprocess.run(command, capture_output=True, check=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCPATH", str(tmp_path))
        before = locale.setlocale(locale.LC_NUMERIC)
        locale.setlocale(locale.LC_NUMERIC, "comma")
    try:
        assert locale.localeconv()["decimal_point"] == ","
        model = parse_model("""g (string[2] x) => (float[2] y, string[2] z) {
            y = Cast<to = 1>(x) z = Cast<to = 8>(y)
        }""")
        y, z = Session(model, CPU).run({"x": texts("1.5", "2,5")}).values()
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)
    assert (y.tolist(), z.tolist()) == ([1.5, 2], ["1.5", "2"])
