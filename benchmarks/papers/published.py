"""The papers' own figures. Each pair is a value and its forgetting in per cent."""

Figure = tuple[float, float | None]

F1: dict[tuple[str, str], Figure] = {
    (detector, memory): figure
    for memory, row in {
        "single": ((0.28, None), (0.36, None), (0.33, None), (0.38, None)),
        "none": ((0.09, 66), (0.11, 68), (0.14, 59), (0.11, 73)),
        "unlimited": ((0.28, 13), (0.33, 6), (0.36, 6), (0.34, 11)),
        "forty": ((0.26, 20), (0.30, 21), (0.29, 22), (0.34, 13)),
        "generative": (None, (0.11, 64), None, None),
        "cae": ((0.23, 26), None, None, (0.25, 34)),
        "vae": (None, (0.25, 22), None, (0.26, 30)),
        "scale": (None, None, (0.34, 8), (0.35, 10)),
    }.items()
    for detector, figure in zip(("cae", "vae", "sr", "pixels"), row, strict=True)
    if figure
}

FID: dict[tuple[str, str], Figure] = {
    (detector, memory): figure
    for memory, row in {
        "single": ((266.5, None), (219.4, None), (125.2, None)),
        "none": ((376.6, 74), (399.4, 91), (244.3, 194)),
        "unlimited": ((216.8, 8), (255.8, 12), (89.5, 8)),
        "forty": ((227.9, 15), (245.9, 15), (111.9, 41)),
        "cae": ((248.4, 20), None, None),
        "vae": (None, (316.5, 36), None),
        "scale": (None, None, (105.6, 15)),
        "degenerative": (None, None, (106.5, 14)),
        "generative": (None, (405.3, 78), None),
    }.items()
    for detector, figure in zip(("cae", "vae", "sr"), row, strict=True)
    if figure
}

FID_LONGER: dict[str, Figure] = {
    "single": (82.1, None),
    "unlimited": (85.3, 11),
    "forty": (109.5, 59),
    "degenerative": (97.3, 19),
    "scale": (91.2, 11),
}

COMPRESSION = {"cae": (6, 227.9), "vae": (196, 245.9), "forty": (1, 181.7), "scale": (64, 105.6)}
"""Table 4: factor and FID. Its row at a factor of 1 is Inpaint's own restoration."""

MNIST = {
    "balanced": (74.5, 85.6, 92.9),
    "decreasing": (60.4, 79.4, 87.2),
    "increasing": (62.7, 77.2, 88.6),
    "middle": (71.6, 83.2, 91.4),
    "middle_replicated": (66.0, 82.9, 92.5),
    "middle_high": (71.1, 84.1, 92.7),
    "middle_low": (70.6, 85.1, 92.5),
    "middle_low_replicated": (66.5, 83.7, 91.9),
}
"""Accuracy in per cent with 50, 200 and 1,000 digits."""
