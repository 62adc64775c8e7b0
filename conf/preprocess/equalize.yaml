defaults:
  - settings/equalize@_here_
