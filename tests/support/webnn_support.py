"""The Chromium that has WebNN, and the options of a session that uses nothing else."""

from browser import Browser
from support import DEPS

WEBNN = {"executionProviders": ["webnn"], "strict": True}


def webnn_chromium():
    folder = DEPS / "webnn-chromium"
    flags = ["--enable-features=WebMachineLearningNeuralNetwork", "--js-flags=--expose-gc"]
    return Browser(folder / "chromium", flags, {"LD_LIBRARY_PATH": str(folder / "lib")})
