# Only the first stage learns `hate`, which is hate against any group. It teaches negation and counter-speech.
panel_size: 1
tasks:
  - name: sexist
    labels: [NO, YES]
  - name: kind
    parent: sexist
    labels: [threat, derogation, animosity, prejudice]
  - name: hate
    labels: [NO, YES]
