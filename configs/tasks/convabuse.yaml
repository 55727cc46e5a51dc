# ConvAbuse (Cercas Curry, Abercrombie and Rieser, 2021), with one list of votes per task.
# `abuse` is YES for the levels -1 to -3, and NO for "not abusive" and "ambiguous". OTHER is ableist, racist, transphobic
# or no type. The targets are left out. For --context_column, `agent` is the chatbot's last message, and `prev_user` and
# `prev_agent` are the two turns before it.
panel_size: 3
tasks:
  - name: abuse
    labels: [NO, YES]
  - name: directness
    parent: abuse
    labels: [EXPLICIT, IMPLICIT]
  - name: kind
    parent: abuse
    multi_label: true
    labels: [SEXIST, SEXUAL-HARASSMENT, INTELLECTUAL, HOMOPHOBIC, OTHER]
data_set:
  title: ConvAbuse
  credit: Cercas Curry, Abercrombie and Rieser (EMNLP 2021) and their annotators
  terms: CC BY 4.0.
  languages: [en]
  columns: [abuse, directness, kind]
  downloads:
    - url: https://raw.githubusercontent.com/amandacurry/convabuse/c0a9469f48956e868276c605d499010ea3c7c0d0/2_splits/ConvAbuseEMNLPtrain.csv
      sha256: 23abab3eff791d0e8cac681cec15a5ef299ed052699e4fca762d1d4640c36936
      split: train
    - url: https://raw.githubusercontent.com/amandacurry/convabuse/c0a9469f48956e868276c605d499010ea3c7c0d0/2_splits/ConvAbuseEMNLPvalid.csv
      sha256: a28bc3083fe3ea305b8c417539a20fda7e68057dc06365507b85c46b60e65443
      split: dev
    - url: https://raw.githubusercontent.com/amandacurry/convabuse/c0a9469f48956e868276c605d499010ea3c7c0d0/2_splits/ConvAbuseEMNLPtest.csv
      sha256: 8387d70332cd2245a095240534629152dd5729e8e9556e91b6b20dabdc0bb9d0
      split: test
