# The text of EXIST 2025 and 2026 videos, which have two or three annotators.
panel_size: 3
min_votes: 2
abstention: true
tasks:
  - name: task1
    labels: [NO, YES]
    column: [labels_task3_1, task3_1]
  - name: task2
    parent: task1
    labels: [DIRECT, REPORTED, JUDGEMENTAL]
    optional_labels: [REPORTED]
    column: [labels_task3_2, task3_2]
  - name: task3
    parent: task1
    multi_label: true
    labels: [IDEOLOGICAL-INEQUALITY, STEREOTYPING-DOMINANCE, OBJECTIFICATION, SEXUAL-VIOLENCE, MISOGYNY-NON-SEXUAL-VIOLENCE]
    column: [labels_task3_3, task3_3]
