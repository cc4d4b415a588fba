"""Writes each language's declarations of the C API, from the headers in include/tenon/."""
