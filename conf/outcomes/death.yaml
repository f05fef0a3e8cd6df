title: death, in or out of hospital
description: After hospital discharge, a patient is known to be alive up to the source's limit of follow-up, and is censored there.
stay_event: death
