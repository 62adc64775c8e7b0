# Wong et al. to the letter. Run it with calibrate=false threshold=0.6 for their decision rule.
defaults:
  - quaternion_fuzzy
  - _self_

name: quaternion_fuzzy_paper
shortlist: null
correlator:
  pool: gallery
  alpha: 1.0
  scales: [1.0]
fuzzy:
  psr_width: 0.05 # the paper gives no widths; these did best of six pairs on the London set
  p_width: 0.02
  peak_width: null
  ridge: 0.0
  direct: 0.0
  neighbours: null
  adaptive: false
