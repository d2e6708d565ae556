"""Training and export. The only part of the package that imports torch."""
