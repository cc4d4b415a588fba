"""The Chromium that has WebNN, and the options of a session that uses nothing else."""

from browser import Browser
from support import DEPS

WEBNN = {"executionProviders": ["webnn"], "strict": True}
WEBNN_CHROMIUM = DEPS / "webnn-chromium" / "chromium"
WEBNN_FLAGS = ("--enable-features=WebMachineLearningNeuralNetwork", "--js-flags=--expose-gc")
WEBNN_LIBRARIES = {"LD_LIBRARY_PATH": str(WEBNN_CHROMIUM.parent / "lib")}


def webnn_chromium():
    return Browser(WEBNN_CHROMIUM, WEBNN_FLAGS, WEBNN_LIBRARIES)
