"""Linear models and support vector machines."""

import numpy as np

from ops_cases import floats, grid, ml, small, suite

FEATURES = 4
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


def listed(count, seed=0, **bounds):
    return floats(count, seed=seed, **bounds).tolist()


@suite
def test_linear_models():
    x = floats(6, FEATURES)
    three = {"coefficients": listed(3 * FEATURES), "intercepts": listed(3)}
    for transform in grid(post_transform=[None, "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]):
        yield ml("LinearClassifier", x, **three, **transform, classlabels_ints=[4, 2, 9], outputs=2)
        yield ml("LinearRegressor", x, **three, **transform, targets=3)
    for other in (x[0], x[:0], small(3, FEATURES, dtype=np.int64), x.astype(np.float64)):
        yield ml("LinearClassifier", other, **three, classlabels_strings=["a", "b", "c"], outputs=2)
    one = {"coefficients": listed(FEATURES), "intercepts": [0.1]}
    for transform in ("NONE", "LOGISTIC"):
        yield ml(
            "LinearClassifier",
            x,
            **one,
            classlabels_ints=[5, 7],
            post_transform=transform,
            outputs=2,
        )
    yield ml("LinearRegressor", x, coefficients=one["coefficients"])
    yield ml("LinearRegressor", x / 20, **{**one, "intercepts": [0.5]}, post_transform="PROBIT")
    yield ml("LinearRegressor", floats(2, 3), **one, refusal="needs 1 for each of X's 3 features")
    yield ml("LinearClassifier", x, **three, outputs=2, refusal="classlabels_strings")


def classifier(x, counts, kernel="RBF", has_probabilities=False, **options):
    vectors, pairs = sum(counts), len(counts) * (len(counts) - 1) // 2
    attributes = {
        "classlabels_ints": [10 * at for at in range(len(counts))],
        "coefficients": listed((len(counts) - 1) * vectors),
        "kernel_params": [0.7, 0.2, 3.0],
        "kernel_type": kernel,
        "rho": listed(pairs, low=-0.2, high=0.2),
        "support_vectors": listed(vectors * FEATURES),
        "vectors_per_class": counts,
    }
    if has_probabilities:
        attributes |= {"prob_a": listed(pairs, low=-4, high=-1), "prob_b": listed(pairs, seed=1)}
    return ml("SVMClassifier", x, **{**attributes, **options}, outputs=2)


@suite
def test_support_vector_classifiers():
    x = floats(70, FEATURES)
    for options in grid(
        counts=[[2, 3], [3, 1, 0, 4]], kernel=KERNELS, has_probabilities=[False, True]
    ):
        yield classifier(x, **options)
    yield classifier(x, [2] * 12, has_probabilities=True)
    yield classifier(x[0], [2, 3], post_transform="LOGISTIC")
    # Far from the origin, distances that came from products would be all noise.
    far = (np.float32(listed(5 * FEATURES)) + 3000).tolist()
    yield classifier(x + 3000, [2, 3], support_vectors=far)
    linear = {"coefficients": listed(3 * FEATURES), "rho": [0.3], "kernel_params": [0.0] * 3}
    yield ml("SVMClassifier", x, **linear, classlabels_strings=["a", "b", "c"], outputs=2)
    yield classifier(x, [2, 3], rho=[1.0, 2.0], refusal="rho needs a value for each of 1 pairs")
    yield classifier(x, [2, 3], vectors_per_class=[6, -1], refusal="a count of vectors")
    yield classifier(x, [2, 3], vectors_per_class=[2, 2, 1], refusal="vectors_per_class")
    yield classifier(x, [2, 3], coefficients=[1.0], refusal="coefficients has 1 values")
    yield classifier(x, [2, 3], prob_a=[1.0], refusal="prob_b has 0 values")


@suite
def test_support_vector_regressors():
    x = floats(9, FEATURES)
    shared = {"kernel_params": [0.7, 0.2, 2.0], "rho": [0.1]}
    vectors = {"n_supports": 5, "support_vectors": listed(5 * FEATURES), "coefficients": listed(5)}
    for options in grid(kernel_type=KERNELS, one_class=[None, 1]):
        yield ml("SVMRegressor", x, **shared, **vectors, **options)
    yield ml("SVMRegressor", x, **shared, n_supports=0, coefficients=listed(FEATURES))
