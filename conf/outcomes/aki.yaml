title: acute kidney injury (KDIGO, any stage)
description: These are the KDIGO 2012 criteria. Creatinine is read from 7 days before admission, and is in mg/dL; urine is in mL.
onset:
  any:
    - {concept: creatinine, rise: {at_least: 0.3, within: 48h}}
    - {concept: creatinine, ratio: {at_least: 1.5, within: 7d}}
    - {concept: urine_output, rate: {below: 0.5, per_kg: true, over: 6h}, valid_for: 12h}
    - {concept: dialysis, optional: true}
discharge: negative
death: censored
