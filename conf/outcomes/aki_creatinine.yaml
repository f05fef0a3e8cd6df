title: acute kidney injury (KDIGO, by creatinine)
description: These are the KDIGO 2012 creatinine criteria. Creatinine is read from 7 days before admission, and is in mg/dL.
onset:
  any:
    - {concept: creatinine, rise: {at_least: 0.3, within: 48h}}
    - {concept: creatinine, ratio: {at_least: 1.5, within: 7d}}
discharge: negative
death: censored
