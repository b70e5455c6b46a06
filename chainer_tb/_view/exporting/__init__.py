"""A comparison as files to hand over: a figure and a page."""
