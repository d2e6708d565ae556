"""Inpaint in the features of a frozen backbone, in one pass: the presets fast, balanced and accurate."""
