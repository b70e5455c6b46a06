"""The names of tags, files and folders that both the writing and the reading side know."""

#: The tags of the Text pages that explain a run. The board's `links.js` has a label for each.
CRASH_PAGE = "chainer_tb/crash"
NON_FINITE_PAGE = "chainer_tb/non_finite"
PROFILE_PAGE = "profile/links"

#: The files of one embedding.
VECTORS, LABELS, SPRITE = "vectors.tsv", "labels.tsv", "sprite.png"
