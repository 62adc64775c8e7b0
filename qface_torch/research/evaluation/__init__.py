"""Running a protocol, and turning its scores into metrics, plots and reports."""
