# ConvAbuse (Cercas Curry, Abercrombie and Rieser, 2021), with one list of votes per task.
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
