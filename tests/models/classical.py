"""Trains small models with scikit-learn, XGBoost and LightGBM, and exports them as users do."""

import functools

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import compose, datasets, ensemble, impute, linear_model, pipeline, preprocessing, svm
from sklearn.feature_extraction.text import TfidfVectorizer

FEATURES = 12
NAMES = np.array(["pear", "fig", "äpfel", "plum"], object)
WORDS = [
    "the",
    "a",
    "quick",
    "brown",
    "fox",
    "Jumps",
    "over",
    "lazy",
    "dog's",
    "café",
    "42",
    "it",
    "is",
    "not",
    "x",
]


@functools.cache
def table(classes, has_gaps=False, rows=400):
    x, y = datasets.make_classification(
        rows, FEATURES, n_informative=8, n_classes=classes, random_state=0
    )
    x = (x * np.arange(1, FEATURES + 1) + 10).astype(np.float32)
    x[:, 0] = np.abs(np.round(x[:, 0] * 2)) % 7  # a category
    if has_gaps:
        x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    return x, y


def from_sklearn(estimator, classes=3, has_gaps=False, dtype=np.float32):
    """With `classes` 0 it is a regression."""
    x, y = table(classes or 3, has_gaps)
    x = x.astype(dtype)
    estimator.fit(x[::2], NAMES[y[::2]] if classes else y[::2] + np.nan_to_num(x[::2, 1]))
    return skl2onnx.to_onnx(estimator, x[:1]), {"X": x}


def from_booster(convert, estimator, classes, labels=None, **fitting):
    x, y = table(classes or 3, has_gaps=True)
    estimator.fit(x[::2], y[::2] if labels is None else labels[y[::2]], **fitting)
    return convert(estimator, initial_types=[("X", FloatTensorType([None, FEATURES]))]), {"X": x}


def from_xgboost(kind, classes):
    return from_booster(onnxmltools.convert_xgboost, kind(n_estimators=20, n_jobs=1), classes)


def from_lightgbm(kind, classes, **options):
    estimator = kind(n_estimators=20, min_data_per_group=5, n_jobs=1, verbose=-1)
    return from_booster(onnxmltools.convert_lightgbm, estimator, classes, **options)


def text_pipeline():
    random = np.random.default_rng(0)
    texts = np.array(
        [" ".join(random.choice(WORDS, random.integers(12))) for _ in range(80)], object
    )
    steps = pipeline.make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression()
    )
    steps.fit(texts[::2], NAMES[random.integers(3, size=40)])
    types = [("X", skl2onnx.common.data_types.StringTensorType([None, 1]))]
    options = {TfidfVectorizer: {"locale": "C.UTF-8"}}  # ONNX Runtime needs one that is installed
    return skl2onnx.to_onnx(steps, initial_types=types, options=options), {"X": texts[:, None]}


def mixed_pipeline():
    def filled(step):
        return pipeline.make_pipeline(impute.SimpleImputer(strategy="most_frequent"), step)

    categories = filled(preprocessing.OneHotEncoder(handle_unknown="ignore"))
    columns = compose.make_column_transformer(
        (categories, [0]), (filled(preprocessing.Normalizer()), [1, 2, 3])
    )
    return from_sklearn(
        pipeline.make_pipeline(columns, linear_model.LogisticRegression()), has_gaps=True
    )


def scaled(estimator):
    return pipeline.make_pipeline(preprocessing.StandardScaler(), estimator)


def forest(kind):
    return kind(n_estimators=15, random_state=0)


# Each gives a model and its inputs.
EXPORTS = {
    "scaled_logistic": lambda: from_sklearn(scaled(linear_model.LogisticRegression())),
    "scaled_logistic_binary": lambda: from_sklearn(scaled(linear_model.LogisticRegression()), 2),
    "ridge": lambda: from_sklearn(linear_model.Ridge(), 0),
    "forest": lambda: from_sklearn(forest(ensemble.RandomForestClassifier), 4, has_gaps=True),
    "forest_binary": lambda: from_sklearn(forest(ensemble.ExtraTreesClassifier), 2),
    "forest_regression": lambda: from_sklearn(forest(ensemble.RandomForestRegressor), 0),
    "boosting": lambda: from_sklearn(forest(ensemble.GradientBoostingClassifier)),
    "boosting_binary": lambda: from_sklearn(forest(ensemble.GradientBoostingClassifier), 2),
    "histogram_boosting": lambda: from_sklearn(
        ensemble.HistGradientBoostingClassifier(max_iter=10), 2, True
    ),
    "svm": lambda: from_sklearn(svm.SVC(), 4),
    "svm_binary": lambda: from_sklearn(svm.SVC(kernel="poly"), 2),
    "svm_probabilities": lambda: from_sklearn(scaled(svm.SVC(probability=True, random_state=0))),
    "svm_regression": lambda: from_sklearn(svm.SVR(), 0),
    "mixed_pipeline": mixed_pipeline,
    "text_pipeline": text_pipeline,
    "xgboost": lambda: from_xgboost(xgboost.XGBClassifier, 3),
    "xgboost_binary": lambda: from_xgboost(xgboost.XGBClassifier, 2),
    "xgboost_regression": lambda: from_xgboost(xgboost.XGBRegressor, 0),
    "lightgbm": lambda: from_lightgbm(
        lightgbm.LGBMClassifier, 3, labels=NAMES, categorical_feature=[0]
    ),
    "lightgbm_binary": lambda: from_lightgbm(lightgbm.LGBMClassifier, 2, labels=NAMES),
    "lightgbm_regression": lambda: from_lightgbm(lightgbm.LGBMRegressor, 0),
}


@functools.cache
def exported(name):
    return EXPORTS[name]()
