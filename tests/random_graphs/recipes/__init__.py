"""A recipe adds a node, or a few, to a builder `g`. A block adds a part of a real model.

Either may raise Invalid at any point: the nodes that it has added by then stay.
"""
