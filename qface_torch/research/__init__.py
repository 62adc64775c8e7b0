"""The Hydra jobs and their settings, data sets, protocols, reports and the papers' experiments."""
