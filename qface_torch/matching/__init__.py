"""From templates to people: the index, calibration, pairs, clustering and misfiles."""
