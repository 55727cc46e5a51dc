# EDOS (Kirk, Yin, Vidgen and Röttger, SemEval-2023 Task 10), with one label per post.
panel_size: 1
tasks:
  - name: a
    labels: [NO, YES]
    column: label_sexist
  - name: b
    parent: a
    column: label_category
    labels:
      - 1. threats, plans to harm and incitement
      - 2. derogation
      - 3. animosity
      - 4. prejudiced discussions
  - name: c
    parent: a
    column: label_vector
    refines: b
    labels:  # listed under the label of b that they belong to
      1. threats, plans to harm and incitement:
        - 1.1 threats of harm
        - 1.2 incitement and encouragement of harm
      2. derogation:
        - 2.1 descriptive attacks
        - 2.2 aggressive and emotive attacks
        - 2.3 dehumanising attacks & overt sexual objectification
      3. animosity:
        - 3.1 casual use of gendered slurs, profanities, and insults
        - 3.2 immutable gender differences and gender stereotypes
        - 3.3 backhanded gendered compliments
        - 3.4 condescending explanations or unwelcome advice
      4. prejudiced discussions:
        - 4.1 supporting mistreatment of individual women
        - 4.2 supporting systemic discrimination against women as a group
data_set:
  title: EDOS
  credit: Kirk, Yin, Vidgen and Röttger (SemEval-2023 Task 10) and their annotators
  terms: CC0.
  languages: [en]
  columns: [rewire_id, label_sexist]
  downloads:
    - url: https://raw.githubusercontent.com/rewire-online/edos/b1f1fbcca9d42de0395432ada8fcfb5c35f68c77/data/edos_labelled_aggregated.csv
      sha256: 607bdbb766e1803a28f0eb8fc21c14b6b9dfa20039f726ba6767438584b47f9b
