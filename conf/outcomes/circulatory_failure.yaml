title: circulatory failure
description: MAP is in mmHg, and lactate in mmol/L. A MAP applies for up to 2h, and a lactate for up to 12h.
onset:
  all:
    - any:
        - {concept: map, below: 65, valid_for: 2h}
        - {concept: vasopressors, optional: true}
        - {concept: dobutamine, optional: true}
        - {concept: milrinone, optional: true}
    - {concept: lactate, above: 2, valid_for: 12h}
  sustained: 30m
discharge: negative
death: censored
