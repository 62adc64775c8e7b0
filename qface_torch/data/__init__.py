"""Pictures, and the folders and manifests that list them."""
