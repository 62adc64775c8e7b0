defaults:
  - settings/tan_triggs@_here_
