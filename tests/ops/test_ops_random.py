"""The random operators, whose values no other runtime shares, by their statistics."""

import json
import multiprocessing

import numpy as np
import onnx
import pytest

from browser import PACKAGE
from library import Session
from support import CPU, parse_model, run, save_model, tenon

COUNT = 40000
# A mean of COUNT values with a deviation of 1 strays this far once in millions of tries.
MARGIN = 5 / COUNT**0.5
CHANCES = np.array([0, 0.1, 0.5, 1], np.float32)
WEIGHTS = np.array([[1, 0, 3, 4], [0, 0, 1, 0]], np.float32)

MODEL = f"""
g (float[{COUNT}, 4] chances, float[2, 4] logits) => (
    uniform, normal, other, seeded, twin, like, coins, classes
) {{
    uniform = RandomUniform<shape=[{COUNT}], low=-2.0, high=6.0>()
    normal = RandomNormal<shape=[{COUNT}], mean=3.0, scale=2.0>()
    other = RandomNormal<shape=[{COUNT}], mean=3.0, scale=2.0>()
    seeded = RandomUniform<shape=[{COUNT}, 4], seed=7.0>()
    twin = RandomUniformLike<seed=7.0>(chances)
    like = RandomNormalLike<dtype=10>(chances)
    coins = Bernoulli<dtype=9>(chances)
    classes = Multinomial<sample_size={COUNT}, dtype=7>(logits)
}}
"""


@pytest.fixture
def drawn(provider, tmp_path):
    onnx.save(parse_model(MODEL), tmp_path / "model.onnx")
    np.save(tmp_path / "chances.npy", np.tile(CHANCES, (COUNT, 1)))
    with np.errstate(divide="ignore"):
        np.save(tmp_path / "logits.npy", np.log(WEIGHTS) + 100)
    inputs = [f"--input={name}={tmp_path / name}.npy" for name in ("chances", "logits")]
    results = tmp_path / "results"
    tenon("run", tmp_path / "model.onnx", *inputs, "--output-dir", results, *provider.flags)
    return {path.stem: np.load(path) for path in results.glob("*.npy")}


def test_random_values_have_their_distributions(drawn):
    uniform, normal = (drawn["uniform"] + 2) / 8, (drawn["normal"] - 3) / 2
    assert uniform.min() >= 0 and uniform.max() <= 1
    for share in (0.01, 0.25, 0.5, 0.9):
        assert np.mean(uniform < share) == pytest.approx(share, abs=MARGIN / 2)
    for bound, share in ((-2, 0.02275), (-1, 0.15866), (0, 0.5), (1.5, 0.93319)):
        assert np.mean(normal < bound) == pytest.approx(share, abs=MARGIN / 2)
    assert drawn["like"].dtype == np.float16 and drawn["like"].shape == (COUNT, 4)
    assert drawn["like"].std(dtype=np.float64) == pytest.approx(1, abs=MARGIN)

    coins = drawn["coins"].mean(0)
    assert coins == pytest.approx(CHANCES, abs=MARGIN / 2) and (coins[0], coins[-1]) == (0, 1)
    for row, weights in zip(drawn["classes"], WEIGHTS, strict=True):
        shares = np.bincount(row, minlength=4) / COUNT
        assert shares == pytest.approx(weights / weights.sum(), abs=MARGIN / 2)
        assert not shares[weights == 0].any()


def test_values_are_independent_unless_they_share_a_seed(drawn):
    normal = drawn["normal"]
    for a, b in ((normal, drawn["other"]), (normal[1:], normal[:-1]), (normal, drawn["uniform"])):
        assert abs(np.corrcoef(a, b)[0, 1]) < MARGIN
    assert np.array_equal(drawn["seeded"], drawn["twin"])


# ---- What repeats

PAIRS = """g () => (uniform, normal, coins, classes, seeded) {
    halves = ConstantOfShape<value = float[1] {0.5}>(size)
    uniform = RandomUniformLike(halves)
    normal = RandomNormal<shape = [1, 100]>()
    coins = Bernoulli(halves)
    classes = Multinomial<sample_size = 100>(halves)
    seeded = RandomUniform<shape = [4], seed = 7.0>()
}"""
# What the first release drew for `seeded` in a session's first two runs, in units of 2⁻²⁴.
SEEDED = [[2990978, 8273393, 14937002, 14565237], [8299414, 15827474, 15457633, 159699]]


def pairs_model():
    return parse_model(PAIRS, {"size": np.int64([1, 100])})


def check_only_seeded_values_repeat(draws, number=0):
    for name in ("uniform", "normal", "coins", "classes"):
        assert len({drawn[name].tobytes() for drawn in draws}) == len(draws), name
    for drawn in draws:
        np.testing.assert_array_equal(drawn["seeded"] * 2**24, SEEDED[number])


def test_only_seeded_values_repeat_in_a_new_process(provider, tmp_path):
    model = save_model(pairs_model(), tmp_path / "model.onnx")
    folders = [tmp_path / "first", tmp_path / "second"]
    for folder in folders:
        tenon("run", model, "--output-dir", folder, *provider.flags)
    check_only_seeded_values_repeat(
        [{path.stem: np.load(path) for path in folder.glob("*.npy")} for folder in folders]
    )


@pytest.mark.library
def test_only_seeded_values_repeat_in_a_new_session(provider):
    sessions = [Session(pairs_model(), provider) for _ in range(2)]
    for number in range(2):
        check_only_seeded_values_repeat([session.run({}) for session in sessions], number)


@pytest.mark.library
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_only_seeded_values_repeat_in_the_children_of_a_fork():
    session = Session(pairs_model(), CPU)
    session.run({})
    forking = multiprocessing.get_context("fork")
    results = forking.Queue()
    for _ in range(2):
        forking.Process(target=lambda: results.put(session.run({})), daemon=True).start()
    draws = [results.get(timeout=30), results.get(timeout=30), session.run({})]
    check_only_seeded_values_repeat(draws, number=1)


@pytest.mark.browser
def test_only_seeded_values_repeat_in_a_new_process_of_node(tmp_path):
    model = save_model(pairs_model(), tmp_path / "model.onnx")
    script = """
    const { InferenceSession } = await import(process.argv[1]);
    const options = { executionProviders: ["wasm"] };
    const session = await InferenceSession.create(process.argv[2], options);
    const outputs = Object.entries(await session.run({}));
    console.log(JSON.stringify(outputs.map(([name, { data }]) => [name, [...data]])));"""
    command = ("node", "--input-type=module", "-e", script, PACKAGE / "dist/tenon.bundle.js", model)
    draws = [json.loads(run(*command).stdout) for _ in range(2)]
    check_only_seeded_values_repeat([{name: np.array(x) for name, x in drawn} for drawn in draws])


@pytest.mark.library
def test_a_sessions_seed_repeats_the_operators_that_have_none():
    model = parse_model("g () => (float[64] y) { y = RandomUniform<shape = [64]>() }")
    sessions = [Session(model, CPU, seed=seed) for seed in (5, 5, 6)]
    first, again, other = (np.stack([s.run({})["y"] for _ in range(2)]) for s in sessions)
    np.testing.assert_array_equal(first, again)
    assert np.mean(first != other) > 0.9 and np.mean(first[0] != first[1]) > 0.9
