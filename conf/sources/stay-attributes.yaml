# The attributes that are derived from a stay's diagnoses and route of admission.

# Codes have no dots and match as prefixes, within one ICD version. `480-486` is an inclusive range of prefixes.
# `eicu` lists substrings to match in eICU's admission diagnosis and past history.
# Comorbidities follow the Charlson coding of Quan 2005 where it has the condition.
diagnosis_groups:
  pneumonia:
    icd9: 480-486 4870 48801 48811 48881
    icd10: J12-J18 J09X1 J100 J110
    eicu: ["Pneumonia, bacterial", "Pneumonia, viral", "Pneumonia, fungal", "Pneumonia, parasitic", "Pneumonia, other"]
  viral_pneumonia: # Includes COVID-19 pneumonia; a cohort without it also excludes covid19.
    icd9: 480 4870 48801 48811 48881
    icd10: J12 J09X1 J100 J110
    eicu: ["Pneumonia, viral"]
  influenza:
    icd9: 487 488
    icd10: J09-J11
  covid19:
    icd10: U071 J1282
  aids:
    icd9: 042-044
    icd10: B20-B22 B24
    eicu: [/AIDS/]
  hematological_cancer:
    icd9: 200-208 2386 2733
    icd10: C81-C96
    eicu: [/Hematologic Malignancy/]
  metastatic_cancer:
    icd9: 1960-1991 20970-20975 20979 78951
    icd10: C77-C79 C800
    eicu: [/Metastases/]
  malignancy:
    icd9: 140-172 174-208 2386
    icd10: C00-C26 C30-C34 C37-C41 C43 C45-C58 C60-C85 C88 C90-C97
    eicu: [/Cancer/]
  heart_failure:
    icd9: 428 4254-4259 39891 40201 40211 40291 40401 40403 40411 40413 40491 40493
    icd10: I43 I50 I099 I110 I130 I132 I255 I420 I425-I429 P290
    eicu: [/Congestive Heart Failure/]
  coronary_disease:
    icd9: 410-414
    icd10: I20-I25
    eicu: [/Myocardial Infarction/, /Angina/, /Coronary Artery Bypass/, /Procedural Coronary Intervention/]
  hypertension:
    icd9: 401-405
    icd10: I10-I13 I15
    eicu: [/Hypertension Requiring Treatment/]
  chronic_lung_disease: # Without asthma, which the 4C score does not count.
    icd9: 490-492 494-505 4168 4169 5064 5081 5088
    icd10: J40-J44 J47 J60-J67 I278 I279 J684 J701 J703
    eicu: [/COPD/, /Restrictive Disease/]
  asthma:
    icd9: "493"
    icd10: J45 J46
    eicu: [/Asthma/]
  renal_disease:
    icd9: 582 585 586 V56 5830-5837 5880 V420 V451 40301 40311 40391 40402 40403 40412 40413 40492 40493
    icd10: N18 N19 I120 I131 N032-N037 N052-N057 N250 Z490-Z492 Z940 Z992
    eicu: [/Renal Failure/, /Renal Insufficiency/, s/p Renal Transplant]
  liver_disease:
    icd9: 570 571 0706 0709 5733 5734 5738 5739 V427 07022 07023 07032 07033 07044 07054 4560-4562 5722-5728
    icd10: B18 K73 K74 K700-K704 K709 K711 K713-K715 K717 K721 K729 K760 K762-K769 Z944 I850 I859 I864 I982
    eicu: [/Cirrhosis/]
  severe_liver_disease:
    icd9: 4560-4562 5722-5728
    icd10: I850 I859 I864 I982 K704 K711 K721 K729 K765-K767
    eicu: [/Cirrhosis/varices, /Cirrhosis/encephalopathy, /Cirrhosis/UGI bleeding]
  cirrhosis:
    icd9: 5712 5715 5716
    icd10: K703 K717 K743-K746
    eicu: [/Cirrhosis/]
  diabetes:
    icd9: "250"
    icd10: E10-E14
    eicu: [Dependent Diabetes/]
  dementia:
    icd9: 290 2941 3312
    icd10: F00-F03 G30 F051 G311
    eicu: [/Dementia/]
  neurological_disease:
    icd9: 332-335 340 341 345
    icd10: G10-G13 G20-G22 G35-G37 G40
    eicu: [/Neuromuscular Disease/, /Seizures/]
  connective_tissue_disease:
    icd9: 725 4465 7100-7104 7140-7142 7148
    icd10: M05 M06 M32-M34 M315 M351 M353 M360
    eicu: [/Rheumatic/]
  obesity:
    icd9: "2780"
    icd10: E66
  immunocompromise:
    icd9: 279 V420 V421 V426 V427 V5865
    icd10: D80-D84 Z940-Z944 Z7952
    eicu: [/Immunosuppression within, s/p Renal Transplant, s/p Heart Transplant, s/p Lung Transplant, s/p Liver Transplant]

# In MIMIC an admission is surgical if its first service is, and scheduled if its type is.
acute: [pneumonia, viral_pneumonia, influenza, covid19]
surgical_services: [SURG, CSURG, NSURG, PSURG, TSURG, VSURG, ORTHO, TRAUM, ENT]
scheduled_admissions: [ELECTIVE, SURGICAL SAME DAY ADMISSION]

# eICU's unitadmitsource.
admitted_from:
  theatre: [Operating Room, Recovery Room, PACU]
  emergency: [Emergency Department, Chest Pain Center]
  icu: [ICU, Other ICU, ICU to SDU]
  ward: [Floor, Acute Care/Floor, Step-Down Unit (SDU), Direct Admit, Other Hospital, Observation, Other]
