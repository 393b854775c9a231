"""Attacks: searches for the shortest step that makes a model fail. They give a distance's upper end.

The driver tries them in a chain. `gradient` comes first. A row on which the gradients fail their check is not
marked as `searched`, and falls back to the same attack from outside, and then to `black_box`. A model without
gradients starts there.

With gradients, read in this order:

- `margins`: what is asked of the model, and the words for it
- `min_norm` and `pgd`: the two attacks
- `schedule`: the rounds in which they take turns
- `gradient`: running those rounds
- `masking`: the check of the gradients

Without them, `black_box` shares out the queries among `starts`, `differences`, `boundary`, `rays` and
`coordinate`, which see the model through `answers`. Both kinds use `line_search`. After either, `swaps`
changes categories, and `domain` looks for points that the model refuses. The `sparse_` attacks are for l0,
and `expectation` is for a model that answers at random.
"""
