title: ICU readmission
description: >-
  The event is the patient's next ICU stay, in the same or a later hospital admission; a move between units is none.
  Follow-up continues after discharge, for as long as the source records later stays.
stay_event: icu_readmission
death: censored
