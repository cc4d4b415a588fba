"""Tree ensembles in their three operators, drawn at random and damaged."""

import numpy as np
from onnx import numpy_helper

from ops_cases import f32, floats, given, grid, i64, ml, reference, same_as, suite

MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ")]
FEATURES = 5
# Inputs and thresholds share these, so that they often tie.
LEVELS = f32(-np.inf, -2, -1e-40, -0.0, 0, 1e-40, 0.5, 1, 3, np.inf)


def table(rows, dtype=np.float32, seed=0):
    values = LEVELS[1:-1] if np.dtype(dtype).kind == "i" else [*LEVELS, np.nan]
    return np.random.default_rng(seed).choice(values, (rows, FEATURES)).astype(dtype)


def forest(prefix, targets, trees=7, modes=MODES, low=-1.0, seed=0):
    """The attributes of the older operators. A leaf has weights for one to all of `targets`."""
    random = np.random.default_rng(seed)
    nodes, votes = [], []

    def grow(tree, depth, ids):
        node = [tree, next(ids), 0, 0.0, "LEAF", 0, 0, 0]
        nodes.append(node)
        if depth > 0 and random.random() < 0.85:
            node[2:5] = (
                random.integers(FEATURES),
                float(random.choice(LEVELS)),
                random.choice(modes),
            )
            node[5:] = grow(tree, depth - 1, ids), grow(tree, depth - 1, ids), random.integers(2)
        else:
            for target in random.permutation(targets)[: random.integers(len(targets)) + 1]:
                votes.append((tree, node[1], target, random.uniform(low, 1 / trees * 2)))
        return node[1]

    for tree in range(trees):
        grow(3 * tree, 4, iter(range(0, 1000, 1 + tree % 2)))
    names = ["treeids", "nodeids", "featureids", "values", "modes", "truenodeids", "falsenodeids"]
    names = [f"nodes_{name}" for name in (*names, "missing_value_tracks_true")]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(
        zip(names, map(list, (*zip(*nodes, strict=True), *zip(*votes, strict=True))), strict=True)
    )


def regressor(x, targets=1, forest_options=None, **options):
    attributes = forest("target", range(targets), **(forest_options or {}))
    return ml("TreeEnsembleRegressor", x, **{**attributes, "n_targets": targets, **options})


@suite
def test_regressors():
    for mode in MODES:
        yield regressor(table(40), forest_options={"modes": [mode]})
    # ONNX Runtime sends NaN down this one's true branch, whatever the node says.
    yield regressor(table(40), forest_options={"modes": ["BRANCH_NEQ"]}, oracle=reference)
    for options in grid(targets=[1, 3], aggregate_function=["SUM", "AVERAGE", "MIN", "MAX"]):
        yield regressor(table(9), **options, base_values=[0.5, 1.0, -2.0][: options["targets"]])
    yield regressor(table(9, np.float64), 2)
    yield regressor(table(1)[0], oracle=same_as(regressor(table(1))))
    yield regressor(table(0))
    yield regressor(table(5000), 2)
    yield regressor(table(3), 37, {"trees": 300})
    for transform in ("SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"):
        yield regressor(table(9), 4, {"trees": 1}, post_transform=transform)
    yield regressor(
        table(9), 1, {"trees": 1, "low": 0}, aggregate_function="AVERAGE", post_transform="PROBIT"
    )


@suite
def test_classifiers():
    def classifier(x, classes, low=-1.0, **options):
        return ml(
            "TreeEnsembleClassifier", x, **forest("class", classes, low=low), **options, outputs=2
        )

    for dtype in (np.float32, np.float64, np.int64):
        yield classifier(table(20, dtype), range(3), low=0, classlabels_int64s=[9, -4, 2**40])
    for transform in ("NONE", "SOFTMAX", "LOGISTIC"):
        labels = {"classlabels_strings": ["a", "b", "c"], "base_values": [0.1, 0.2, -0.1]}
        yield classifier(table(20), range(3), **labels, post_transform=transform)
    two = {"classlabels_strings": ["no", "yes"]}
    yield classifier(table(20), [0], low=0, **two)
    for options in grid(post_transform=["NONE", "LOGISTIC"], base_values=[None, [2.5]]):
        yield classifier(table(20), [0], **two, **options)
    # ONNX Runtime's labels contradict its own scores in these two.
    yield classifier(
        table(20),
        [0],
        low=0,
        **two,
        post_transform="LOGISTIC",
        base_values=[-1.0],
        oracle=reference,
    )
    yield classifier(table(20), [0, 1], classlabels_int64s=[5, 7], oracle=reference)
    yield classifier(
        table(2), [0], **two, post_transform="SOFTMAX", refusal="two classes with one score"
    )
    yield classifier(table(2), [0], **two, base_values=[0.0, 1.0], refusal="2 base_values")


def stump(x, mode, split=0.0, members=None, missing=0, dtype=np.float32, **options):
    """A TreeEnsemble of one node, which gives 1 if its test holds and else 0."""
    tensors = {
        "nodes_modes": np.uint8([mode]),
        "nodes_splits": np.array([split], dtype),
        "leaf_weights": np.array([1, 0], dtype),
        **({} if members is None else {"membership_values": np.array([*members, np.nan], dtype)}),
    }
    attributes = {name: numpy_helper.from_array(value) for name, value in tensors.items()}
    attributes |= {"nodes_trueleafs": [1], "nodes_falseleafs": [1], "nodes_featureids": [0]}
    attributes |= {"nodes_truenodeids": [0], "nodes_falsenodeids": [1], "tree_roots": [0]}
    attributes |= {"leaf_targetids": [0, 0], "nodes_missing_value_tracks_true": [missing]}
    return ml(
        "TreeEnsemble", x[:, None], **{**attributes, "n_targets": 1, **options}, other_opset=5
    )


@suite
def test_sets_and_thresholds_of_every_precision():
    def holds(truth, dtype):
        return given(truth.astype(dtype)[:, None])

    for dtype in (np.float16, np.float32, np.float64):
        x = np.array([*np.arange(-3, 12, 0.5), np.inf, np.nan], dtype)
        for members in ([], [4], [7, -1, 0, 4, 4, 2.5, 11, np.inf]):
            for missing in (0, 1):
                truth = np.isin(x, members) | (np.isnan(x) & bool(missing))
                yield stump(x, 6, 0, members, missing, dtype, oracle=holds(truth, dtype))
    third = np.float32(1 / 3)
    x = f32(np.nextafter(third, 0), third, np.nextafter(third, 1), 0.7)
    for split in (1 / 3, 0.7, float(third), np.nan):  # float32 rounds one up and one down
        tests = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)
        for mode, test in enumerate(tests):
            truth = test(x.astype(np.float64), split)
            yield stump(x, mode, split, dtype=np.float64, oracle=holds(truth, np.float32))


@suite
def test_a_damaged_ensemble_is_refused():
    good = forest("target", [0], modes=MODES[:1], seed=1)
    assert good["nodes_modes"][:2] == MODES[:1] * 2

    def changed(name, index, value, refusal):
        values = list(good[name])
        values[index : index + 1] = [] if value is None else [value]
        return ml(
            "TreeEnsembleRegressor",
            floats(2, FEATURES),
            **{**good, name: values},
            n_targets=1,
            refusal=refusal,
        )

    yield changed("nodes_truenodeids", 1, 0, "form a cycle")
    yield changed("nodes_truenodeids", 0, 0, "form a cycle")
    yield changed("nodes_falsenodeids", 0, 999, "tree 0 has no node 999")
    yield changed("nodes_nodeids", 1, 0, "has node 0 twice")
    yield changed("nodes_featureids", 0, -1, "tests feature -1")
    yield changed("nodes_featureids", 0, FEATURES, f"test feature {FEATURES}, but X has only")
    yield changed("nodes_modes", 0, "BRANCH_ODD", "BRANCH_ODD")
    yield changed("target_ids", 0, 1, "class or target 1, but there are 1")
    yield changed("target_treeids", 0, 1, "tree 1 has no node")
    for name in good:
        yield changed(name, 0, None, "values, but must have")
    x = f32(1)
    yield stump(x, 7, refusal="nodes_modes must hold")
    yield stump(x, 6, refusal="no set for node 0")
    yield stump(x, 0, tree_roots=[1], refusal="links to node 1")
    yield stump(x, 0, nodes_falsenodeids=[2], refusal="links to leaf 2")
    yield stump(x, 0, nodes_trueleafs=[0], refusal="form a cycle")
    yield stump(i64(1), 0, refusal="float")
