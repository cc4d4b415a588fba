"""The part of the real package's tools that Optimum needs to run a model."""
