# The context of the GCS. Sedation and intubation can only lower it, so an affected reading is raised to the last
# unaffected one before it, or to 15.
outside:
  - {concept: intubated, within: 24h}
  - {concept: ventilation}
  - {concept: propofol}
  - {concept: midazolam}
  - {concept: dexmedetomidine}
fallback: 15
