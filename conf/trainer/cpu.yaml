defaults:
  - settings/trainer@_here_
