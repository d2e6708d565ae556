"""A line on a drawn belt: every part once and in order, the ejector's timing, and a soak with things dropping out."""
