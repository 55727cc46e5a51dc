# EXIST tweets, 2023 to 2025. Earlier column names win over later ones.
panel_size: 6
tasks:
  - name: task1
    labels: [NO, YES]
    column: [labels_task1_1, labels_task1, task1_1]
  - name: task2
    parent: task1
    labels: [DIRECT, REPORTED, JUDGEMENTAL]
    aliases: {JUDGMENTAL: JUDGEMENTAL}
    column: [labels_task1_2, labels_task2, task1_2]
  - name: task3
    parent: task1
    multi_label: true
    labels: [IDEOLOGICAL-INEQUALITY, STEREOTYPING-DOMINANCE, OBJECTIFICATION, SEXUAL-VIOLENCE, MISOGYNY-NON-SEXUAL-VIOLENCE]
    column: [labels_task1_3, labels_task3, task1_3]
data_set:
  title: EXIST
  credit: the EXIST lab at CLEF and its annotators
  terms: It is given out on registration and may not be shared; check its terms before you share this model.
  languages: [en, es]
  columns: [id_exist]
