# The text of EXIST memes, 2024 to 2026.
panel_size: 6
tasks:
  - name: task1
    labels: [NO, YES]
    column: [labels_task2_1, labels_task4, task2_1, task4]
  - name: task2
    parent: task1
    labels: [DIRECT, REPORTED, JUDGEMENTAL]
    optional_labels: [REPORTED]
    column: [labels_task2_2, labels_task5, task2_2, task5]
  - name: task3
    parent: task1
    multi_label: true
    labels: [IDEOLOGICAL-INEQUALITY, STEREOTYPING-DOMINANCE, OBJECTIFICATION, SEXUAL-VIOLENCE, MISOGYNY-NON-SEXUAL-VIOLENCE]
    column: [labels_task2_3, labels_task6, task2_3, task6]
