title: acute kidney injury (KDIGO stage 2 or 3)
description: These are the KDIGO 2012 criteria. Creatinine is read from 7 days before admission, and is in mg/dL; urine is in mL.
onset:
  any:
    - {concept: creatinine, ratio: {at_least: 2, within: 7d}}
    - all:
        - {concept: creatinine, at_least: 4}
        - any:
            - {concept: creatinine, rise: {at_least: 0.3, within: 48h}}
            - {concept: creatinine, ratio: {at_least: 1.5, within: 7d}}
    # The urine criteria of stage 3 imply this one.
    - {concept: urine_output, rate: {below: 0.5, per_kg: true, over: 12h}, valid_for: 12h}
    - {concept: dialysis, optional: true}
discharge: negative
death: censored
