title: sepsis (Sepsis-3)
description: The onset is the suspicion of infection. SOFA is taken as 0 before a stay's first readings.
onset:
  pair:
    first: # suspected infection
      pair:
        first: {concept: antibiotic}
        second: {concept: culture}
        before: 72h
        after: 24h
        onset: earlier
    second: {score: sofa, rise: {at_least: 2, within: 48h}}
    before: 48h
    after: 24h
    onset: first
discharge: negative
death: censored
