"""Models with strings, maps and an overridable initializer, for the tests of several packages."""

ML_HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>'
VALUE_MODELS = {
    "texts": "g (string[2, 2] x) => (string[2, 2] y) { y = Transpose(x) }",
    "classifier": f"""{ML_HEADER} g (float[N, 2] x)
        => (string[N] label, seq(map(string, float)) scores, seq(map(int64, float)) numbered)
        <string[2] names = {{"dog", "cat"}}> {{
        y = Abs(x)
        best = ArgMax<axis = 1, keepdims = 0>(y)
        label = Gather(names, best)
        scores = ai.onnx.ml.ZipMap<classlabels_strings = ["dog", "cat"]>(y)
        numbered = ai.onnx.ml.ZipMap<classlabels_int64s = [{2**60 + 1}, -1]>(y)
    }}""",
    "vectorizer": f"""{ML_HEADER} g (map(int64, string) x) => (string[1, 2] y) {{
        y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [7, 5]>(x)
    }}""",
    "counter": f"""{ML_HEADER} g (map(string, float) x) => (float[1, 3] y) {{
        y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["b", "a", "c"]>(x)
    }}""",
    "overridable": """g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {2, 3}> {
        y = Mul(x, w)
    }""",
}
