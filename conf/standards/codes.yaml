# The standard codes of the built-in concepts, for the sources omop and fhir and for the generator.
# An entry is a rule of a code map, with its LOINC code, its OMOP concept id, or both. `unit` applies to rows that
# state none. A concept's first entry is in its own unit. A test checks the pairs against the dictionaries of
# mimic-code and AmsterdamUMCdb.
#
# This material contains content from LOINC (http://loinc.org). LOINC is copyright Regenstrief Institute, Inc. and the
# Logical Observation Identifiers Names and Codes (LOINC) Committee and is available at no cost under the license at
# http://loinc.org/license. LOINC is a registered United States trademark of Regenstrief Institute, Inc.

# Vital signs
heart_rate:
  - {loinc: 8867-4, omop: 3027018}
  - {loinc: 76282-3, omop: 21490872}
  - {loinc: 8889-8}
sbp:
  - {loinc: 8480-6, omop: 3004249}
  - {loinc: 76534-7, omop: 21492239}
  - {loinc: 76215-3, omop: 21490853}
dbp:
  - {loinc: 8462-4, omop: 3012888}
  - {loinc: 76535-4, omop: 21492240}
  - {loinc: 76213-8, omop: 21490851}
map:
  - {loinc: 8478-0, omop: 3027598}
  - {loinc: 76536-2, omop: 21492241}
  - {loinc: 76214-6, omop: 21490852}
resp_rate:
  - {loinc: 9279-1, omop: 3024171}
  - {loinc: 19840-8, omop: 3007646}
spo2: [{loinc: 59408-5, omop: 40762499}]
temperature:
  - {loinc: 8310-5, omop: 3020891}
  - {loinc: 60834-9, omop: 21490586}
  - {loinc: 76278-1, omop: 21490870}
  - {loinc: 60836-4, omop: 21490588}
  - {loinc: 8332-9, omop: 3022060}
  - {loinc: 8328-7, omop: 3025085}
  - {loinc: 8333-7, omop: 3025163}
  - {loinc: 8331-1}
height: [{loinc: 8302-2, omop: 3036277}]
weight:
  - {loinc: 29463-7, omop: 3025315}
  - {loinc: 3141-9}
bmi: [{loinc: 39156-5, omop: 3038553}]

# Circulation
cvp:
  - {loinc: 60985-9, omop: 21490675}
  - {loinc: 8591-0, omop: 3000333}
pa_systolic: [{loinc: 8440-0, omop: 3005606}]
pa_diastolic: [{loinc: 8385-7, omop: 3017188}]
pa_mean: [{loinc: 8414-5, omop: 3028074}]
wedge_pressure: [{loinc: 75994-4, omop: 21490776}]
cardiac_output:
  - {loinc: 8741-1, omop: 3005555}
  - {omop: 4221102}
svo2: [{loinc: 19224-5, omop: 3018465}]

# Neurology
gcs: [{loinc: 9269-2, omop: 3032652}]
gcs_eye: [{loinc: 9267-6, omop: 3016335}]
gcs_verbal: [{loinc: 9270-0, omop: 3009094}]
gcs_motor: [{loinc: 9268-4, omop: 3008223}]
rass: [{omop: 36684829}]
pain_score:
  - {loinc: 72514-3, omop: 43055141}
  - {loinc: 38208-5, omop: 3034263}
icp: [{loinc: 60956-0, omop: 21490653}]
cpp: [{omop: 21490695}]

# Respiration
fio2:
  - {loinc: 3150-0, omop: 3020716}
  - {loinc: 19994-3, omop: 3024882}
  - {loinc: 19995-0, omop: 3025408}
oxygen_flow:
  - {loinc: 3151-8, omop: 3005629}
  - {loinc: 19941-4, omop: 3014080}
supplemental_oxygen:
  - {loinc: 3151-8, omop: 3005629, flag: true}
  - {loinc: 19941-4, omop: 3014080, flag: true}
peep:
  - {loinc: 20077-4, omop: 3022875}
  - {loinc: 76248-4, omop: 21490855}
peak_pressure:
  - {loinc: 19976-0, omop: 3016078}
  - {omop: 21490650}
plateau_pressure:
  - {loinc: 76259-1, omop: 36303946}
  - {omop: 44782825}
mean_airway_pressure: [{loinc: 60949-5, omop: 42527086}]
pressure_support: [{loinc: 20079-0, omop: 3000461}]
tidal_volume:
  - {loinc: 76007-4, omop: 21490789}
  - {loinc: 20107-9, omop: 3015016}
tidal_volume_set: [{loinc: 20112-9, omop: 3012410}]
minute_volume:
  - {loinc: 76008-2, omop: 42527120}
  - {omop: 21490753}
resp_rate_set: [{loinc: 19834-1, omop: 3007469}]
etco2: [{loinc: 19891-1, omop: 3035357}]

# Fluids
urine_output:
  - {loinc: 9187-6, omop: 3014315}
  - {loinc: 9197-5, omop: 3007123}
chest_tube_output: [{loinc: 9129-8, omop: 3026556}]
gastric_output: [{loinc: 9149-6, omop: 3023454}]

# Blood gases. A code for "blood" counts only where the records say whether the specimen is arterial.
ph:
  - {loinc: 2744-1, omop: 3019977}
  - {loinc: 11558-4, omop: 3010421, arterial: true}
pao2:
  - {loinc: 2703-7, omop: 3027801}
  - {loinc: 11556-8, omop: 3027315, arterial: true}
paco2:
  - {loinc: 2019-8, omop: 3027946}
  - {loinc: 11557-6, omop: 3013290, arterial: true}
sao2:
  - {loinc: 2708-6, omop: 3016502}
  - {loinc: 20564-1, omop: 3013502, arterial: true}
  - {loinc: 71853-6, omop: 42869608, arterial: true}
venous_ph:
  - {loinc: 2746-6, omop: 3012544}
  - {loinc: 11558-4, omop: 3010421, arterial: false}
venous_pco2:
  - {loinc: 2021-4, omop: 3021447}
  - {loinc: 11557-6, omop: 3013290, arterial: false}
base_excess:
  - {loinc: 11555-0, omop: 3012501}
  - {loinc: 1925-7, omop: 3003396}
total_co2:
  - {loinc: 34728-6, omop: 3031147}
  - {loinc: 2028-9, omop: 3015632}
  - {loinc: 20565-8}
  - {omop: 3037663}
lactate:
  - {loinc: 32693-4, omop: 3047181}
  - {loinc: 2524-7, omop: 3014111}
  - {loinc: 2518-9, omop: 3018405}
  - {loinc: 2519-7}
carboxyhemoglobin: [{loinc: 20563-3, omop: 3023081}]
methemoglobin: [{loinc: 2614-6, omop: 3007930}]

# Chemistry
sodium:
  - {loinc: 2951-2, omop: 3019550}
  - {loinc: 2947-0, omop: 3000285}
  - {loinc: 32717-1, omop: 3043706}
potassium:
  - {loinc: 2823-3, omop: 3023103}
  - {loinc: 6298-4, omop: 3005456}
  - {loinc: 32713-0, omop: 3043409}
chloride:
  - {loinc: 2075-0, omop: 3014576}
  - {loinc: 2069-3, omop: 3018572}
  - {loinc: 41650-3}
bicarbonate:
  - {loinc: 1963-8, omop: 3016293}
  - {loinc: 1959-6, omop: 3006576}
  - {loinc: 1960-4, omop: 3008152}
anion_gap:
  - {loinc: 33037-3, omop: 3045716}
  - {loinc: 1863-0, omop: 3037278}
  - {loinc: 41276-7, omop: 3039000}
calcium:
  - {loinc: 17861-6, omop: 3006906}
  - {loinc: 2000-8, omop: 3015377, unit: mmol/L}
  - {loinc: 49765-1}
ionized_calcium:
  - {loinc: 1994-3, omop: 3021119}
  - {loinc: 47598-8, omop: 3048816}
  - {loinc: 1995-0}
magnesium:
  - {loinc: 19123-9, omop: 3001420}
  - {loinc: 2601-3, omop: 3012095, unit: mmol/L}
phosphate:
  - {loinc: 2777-1, omop: 3011904}
  - {loinc: 14879-1, omop: 3003458, unit: mmol/L}
glucose:
  - {loinc: 2345-7, omop: 3004501}
  - {loinc: 2339-0, omop: 3000483}
  - {loinc: 41653-7}
  - {loinc: 15074-8, omop: 3020491, unit: mmol/L}
  - {loinc: 14749-6, omop: 3013826, unit: mmol/L}
bun:
  - {loinc: 3094-0, omop: 3013682}
  - {loinc: 6299-2, omop: 3004295}
  - {loinc: 72903-8, omop: 43534077, unit: mmol/L}
  - {loinc: 22664-7, omop: 3020779, unit: mmol/L}
creatinine:
  - {loinc: 2160-0, omop: 3016723}
  - {loinc: 38483-4, omop: 3051825}
  - {loinc: 14682-9, omop: 3020564, unit: µmol/L}
egfr:
  - {loinc: 77147-7, omop: 46236952}
  - {loinc: 33914-3}
  - {loinc: 62238-1}
  - {loinc: 98979-8}
uric_acid:
  - {loinc: 3084-1, omop: 3037556}
  - {loinc: 14933-6, omop: 3026493, unit: µmol/L}
osmolality: [{loinc: 2692-2, omop: 3008295}]
hba1c: [{loinc: 4548-4, omop: 3004410}]
cholesterol:
  - {loinc: 2093-3, omop: 3027114}
  - {loinc: 14647-2, omop: 3019900, unit: mmol/L}
hdl: [{loinc: 2085-9, omop: 3007070}]
ldl:
  - {loinc: 13457-7, omop: 3028288}
  - {loinc: 18262-6, omop: 3009966}
  - {omop: 3028437}
triglycerides:
  - {loinc: 2571-8, omop: 3022192}
  - {loinc: 70218-3, omop: 42868692, unit: mmol/L}
tsh: [{loinc: 3016-3, omop: 3009201}]
free_t4:
  - {loinc: 3024-7, omop: 3008598}
  - {loinc: 14920-3, omop: 3008486, unit: pmol/L}
cortisol: [{loinc: 2143-6, omop: 3009682}]

# Liver
bilirubin:
  - {loinc: 1975-2, omop: 3024128}
  - {loinc: 14631-6, omop: 3006140, unit: µmol/L}
direct_bilirubin:
  - {loinc: 1968-7, omop: 3027597}
  - {loinc: 29760-6, omop: 3005772, unit: µmol/L}
alt: [{loinc: 1742-6, omop: 3006923}]
ast: [{loinc: 1920-8, omop: 3013721}]
alp: [{loinc: 6768-6, omop: 3035995}]
ggt: [{loinc: 2324-2, omop: 3026910}]
ldh:
  - {loinc: 2532-0, omop: 3016436}
  - {loinc: 14804-9}
albumin: [{loinc: 1751-7, omop: 3024561}]
total_protein: [{loinc: 2885-2, omop: 3020630}]
globulin:
  - {loinc: 2336-6, omop: 3021886}
  - {loinc: 10834-0}
ammonia: [{loinc: 16362-6, omop: 3011958}]
amylase: [{loinc: 1798-8, omop: 3016771}]
lipase: [{loinc: 3040-3, omop: 3004905}]

# Markers
troponin_i:
  - {loinc: 10839-9, omop: 3021337}
  - {loinc: 89579-7, unit: ng/L}
troponin_t:
  - {loinc: 6598-7, omop: 3019800}
  - {loinc: 48425-3, omop: 3048529}
  - {loinc: 67151-1, unit: ng/L}
ck: [{loinc: 2157-6, omop: 3007220}]
ck_mb:
  - {loinc: 13969-1, omop: 3005785}
  - {omop: 4265595}
bnp: [{loinc: 30934-4, omop: 3011960}]
nt_probnp: [{loinc: 33762-6, omop: 3029187}]
crp:
  - {loinc: 1988-5, omop: 3020460}
  - {loinc: 30522-7, omop: 3010156}
procalcitonin: [{loinc: 33959-8, omop: 3046279}]
ferritin:
  - {loinc: 2276-4, omop: 3001122}
  - {loinc: 24373-3, omop: 3011961}
esr:
  - {loinc: 4537-7, omop: 3013707}
  - {loinc: 30341-2, omop: 3015183}
interleukin_6: [{loinc: 26881-3}]

# Blood count
hemoglobin:
  - {loinc: 718-7, omop: 3000963}
  - {loinc: 20509-6, omop: 3027484}
  - {loinc: 59260-0, omop: 40762351, unit: mmol/L}
hematocrit:
  - {loinc: 4544-3, omop: 3023314}
  - {loinc: 32354-3, omop: 3023230}
  - {loinc: 48703-3, omop: 3050746}
  - {loinc: 20570-8, omop: 3009542}
  - {loinc: 71833-8, omop: 42869588, unit: L/L}
rbc:
  - {loinc: 789-8, omop: 3020416}
  - {loinc: 26453-1, omop: 3026361}
mcv: [{loinc: 787-2, omop: 3023599}]
mch: [{loinc: 785-6, omop: 3012030}]
mchc: [{loinc: 786-4, omop: 3009744}]
rdw: [{loinc: 788-0, omop: 3019897}]
reticulocytes: [{omop: 3007124}]
platelets:
  - {loinc: 777-3, omop: 3024929}
  - {loinc: 26515-7, omop: 3007461}
wbc:
  - {loinc: 6690-2, omop: 3000905}
  - {loinc: 26464-8, omop: 3010813}
  - {loinc: 804-5, omop: 3003282}
neutrophils_percent:
  - {loinc: 770-8, omop: 3008342}
  - {loinc: 26511-6, omop: 3018010}
  - {omop: 3014886}
lymphocytes_percent:
  - {loinc: 736-9, omop: 3037511}
  - {loinc: 26478-8, omop: 3002030}
monocytes_percent: [{loinc: 5905-5, omop: 3011948}]
eosinophils_percent: [{loinc: 713-8, omop: 3010457}]
basophils_percent: [{loinc: 706-2, omop: 3013869}]
bands_percent:
  - {loinc: 26508-2, omop: 3004809}
  - {omop: 3008939}
neutrophils: [{loinc: 751-8, omop: 3013650}]
lymphocytes:
  - {loinc: 731-0, omop: 3004327}
  - {loinc: 26474-7, omop: 3019198}
monocytes:
  - {loinc: 742-7, omop: 3033575}
  - {loinc: 26484-6, omop: 3001604}
eosinophils: [{loinc: 711-2, omop: 3028615}]
basophils:
  - {loinc: 704-7, omop: 3013429}
  - {loinc: 26444-0, omop: 3006315}
iron: [{loinc: 2498-4, omop: 3002400}]
transferrin: [{loinc: 3034-6, omop: 3004789}]
haptoglobin: [{loinc: 4542-7, omop: 3012336}]

# Clotting
inr:
  - {loinc: 6301-6, omop: 3022217}
  - {loinc: 34714-6, omop: 3032080}
pt: [{loinc: 5902-2, omop: 3034426}]
ptt:
  - {loinc: 14979-9, omop: 3018677}
  - {loinc: 3173-2, omop: 3013466}
fibrinogen: [{loinc: 3255-7, omop: 3016407}]
d_dimer:
  - {loinc: 48065-7, omop: 3051714}
  - {loinc: 71427-9, omop: 42870366}
  - {loinc: 48066-5, omop: 3048530, scale: 2}
