"""Images, the data sets that list them, and the protocols that split those."""
