# Systemic antibacterial drugs, by generic and brand name. The code maps of MIMIC and eICU extend this one.
tables:
  prescriptions: &drug_names
    patterns:
      # Not systemic, or not a treatment. The readers append (topical) to a drug that is given by a local route.
      "*topical*": []
      "*ophth*": []
      "* otic*": []
      "*cream*": []
      "*oint*": []
      "* gel*": []
      "*enema*": []
      "*irrigat*": []
      "*desensiti*": []
      "*consult*": []
      # Stems of generic names
      "*cillin*": &antibiotic {concept: antibiotic, value: 1}
      "*cef*": *antibiotic
      "*penem*": *antibiotic
      "*floxacin*": *antibiotic
      "*cycline*": *antibiotic
      "*thromycin*": *antibiotic
      "*vancin*": *antibiotic
      "*zolid*": *antibiotic
      # Other generic names
      "*amikacin*": *antibiotic
      "*aztreonam*": *antibiotic
      "*cephalexin*": *antibiotic
      "*chloramphenicol*": *antibiotic
      "*clindamycin*": *antibiotic
      "*colist*": *antibiotic
      "*daptomycin*": *antibiotic
      "*fosfomycin*": *antibiotic
      "*gentamicin*": *antibiotic
      "*metronidazole*": *antibiotic
      "*nitrofurantoin*": *antibiotic
      "*quinupristin*": *antibiotic
      "*rifampi*": *antibiotic
      "*streptomycin*": *antibiotic
      "*sulfameth*": *antibiotic
      "*teicoplanin*": *antibiotic
      "*tobramycin*": *antibiotic
      "*trimethoprim*": *antibiotic
      "*vancomycin*": *antibiotic
      # Brand names
      "*augmentin*": *antibiotic
      "*avelox*": *antibiotic
      "*bactrim*": *antibiotic
      "*cipro*": *antibiotic
      "*cleocin*": *antibiotic
      "*cubicin*": *antibiotic
      "*flagyl*": *antibiotic
      "*invanz*": *antibiotic
      "*keflex*": *antibiotic
      "*levaquin*": *antibiotic
      "*maxipime*": *antibiotic
      "*merrem*": *antibiotic
      "*primaxin*": *antibiotic
      "*rocephin*": *antibiotic
      "*septra*": *antibiotic
      "*unasyn*": *antibiotic
      "*vancocin*": *antibiotic
      "*zithromax*": *antibiotic
      "*zosyn*": *antibiotic
      "*zyvox*": *antibiotic

  medication: *drug_names
