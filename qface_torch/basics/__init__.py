"""What every other part may use: errors, users' text, safe writes, and threads."""
