title: sepsis, as the PhysioNet Challenge 2019 labels it
description: The label is 1 from 6h before the onset to the end of the record. Every row is a sample, and none is censored.
label: {concept: sepsis_label, lookahead: 6h}
