# GermEval 2024 GerMS-Detect. Each subtask is a zip of one TSV file, with `id` and these columns.
kind: questions
title: GerMS-Detect
definition: germs
subtasks:
  subtask1:  # the mean macro-F1 of five questions about the panel
    answers: {bin_maj: majority, bin_one: any, bin_all: all, multi_maj: commonest, disagree_bin: split}
  subtask2:  # the mean Jensen-Shannon distance of two distributions, each with a numbered column per share
    shares: {dist_bin: sides, dist_multi: labels}
