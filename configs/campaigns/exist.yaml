# The EXIST lab at CLEF. The latest edition and the usual medium come first.
title: EXIST
run_numbers: [1, 2, 3]
usual_year: 2025
media:
  tweets: {definition: exist, test_ranges: [[500001, 501098], [600001, 600978]]}
  memes:
    definition: exist-memes
    columns: [path_memes, labels_task2_1, labels_task4]
    test_ranges: [[310001, 310540], [410001, 410513]]
  videos:
    definition: exist-videos
    columns: [path_video, id_tiktok, labels_task3_1]
    test_ranges: [[320001, 320304], [420001, 420370]]
    checks_values: false
editions:
  2026:
    name_pattern: task<2|3>_<1-3>_<hard|soft>_<team>_<run>.json
    task_names: {memes: [task2_1, task2_2, task2_3], videos: [task3_1, task3_2, task3_3]}
    test_case: EXIST2025  # the organisers kept it
  2025:
    name_pattern: task<1-3>_<1-3>_<hard|soft>_<team>_<run>.json
    task_names: {tweets: [task1_1, task1_2, task1_3], memes: [task2_1, task2_2, task2_3], videos: [task3_1, task3_2, task3_3]}
  2024:
    name_pattern: task<1-6>_<hard|soft>_<team>_<run>.json
    task_names: {tweets: [task1, task2, task3], memes: [task4, task5, task6]}
  2023:
    name_pattern: task<1-3>_<team>_<run>.json
    task_names: {tweets: [task1, task2, task3]}
    keyed: true
