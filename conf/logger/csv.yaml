# Only logs/*/metrics.csv, which the report draws. It is written beside any other logger too.
_target_: null
