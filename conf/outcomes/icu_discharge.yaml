title: ICU discharge
description: The event is leaving the ICU alive; a move between units is none. A label of 0 is a stay that outlasts the lookahead.
stay_event: icu_discharge
death: censored
