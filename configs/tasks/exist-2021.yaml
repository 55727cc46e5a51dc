# EXIST 2021 and 2022. Their task 2 is a category, which later editions call task 3.
panel_size: 1
tasks:
  - name: task1
    labels: [NO, YES]
  - name: task3
    parent: task1
    multi_label: true
    labels: [IDEOLOGICAL-INEQUALITY, STEREOTYPING-DOMINANCE, OBJECTIFICATION, SEXUAL-VIOLENCE, MISOGYNY-NON-SEXUAL-VIOLENCE]
    column: task2
