"""Changes to a station. A learn has four stages: prepare, train, calibrate, commit. Importing this needs no torch."""
