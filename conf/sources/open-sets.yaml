# The data sets that `icuflow fetch` downloads. None needs an account.
# Without `files`, the file names and checksums are read from the publisher's SHA256SUMS.txt.
physionet-2012:
  source: physionet-2012
  url_path: challenge-2012/1.0.0
  licence: Open Data Commons Attribution License 1.0, https://opendatacommons.org/licenses/by/1-0/
  credit: Silva et al. 2012
  files:
    set-a.tar.gz: 8cb250f179cd0952b4b9ebcf8954b63d70383131670fac1cfee13deaa13ca920
    set-b.tar.gz: b1637a2a423a8e76f8f087896cfc5fdf28f88519e1f4e874fbda69b2a64dac30
    Outcomes-a.txt: 2613ea60ccda29f87571a7d6b09ad130858a8ccd66325bd073365925026883c2
    Outcomes-b.txt: 1305f29734da374a809483229a99f33a9230aa8d4fa74b1a2d6ad788136423d5

mimic-iv-demo:
  source: mimic-iv
  url_path: mimic-iv-demo/2.2
  licence: &odbl Open Data Commons Open Database License 1.0, https://opendatacommons.org/licenses/odbl/1-0/
  credit: Johnson et al. 2023

mimic-iii-demo:
  source: mimic-iii
  url_path: mimiciii-demo/1.4
  licence: *odbl
  credit: Johnson et al. 2019

eicu-demo:
  source: eicu
  url_path: eicu-crd-demo/2.0.1
  licence: *odbl
  credit: Johnson et al. 2021
