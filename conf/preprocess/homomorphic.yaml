defaults:
  - settings/homomorphic@_here_
