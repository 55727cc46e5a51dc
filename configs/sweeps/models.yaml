# Shifat et al. (2024), tables 3 and 4. The paper leaves out some of these cells, such as the LSTMs in task 3.
settings: {cleanup: none}
grid:
  tasks: [task1, task2, task3]
  model:
    svm: {config: tfidf-svm}
    xgboost: {config: tfidf-xgboost}
    random-forest: {config: tfidf-random-forest}
    logistic-regression: {config: tfidf-logistic-regression}
    lstm: {config: lstm}
    lstm-attention: {config: lstm-attention}
    xlm-roberta: {config: attention-cls-task1, pooling: cls, model_name_or_path: FacebookAI/xlm-roberta-base}
    mbert: {config: attention-cls-task1, pooling: cls, model_name_or_path: google-bert/bert-base-multilingual-cased}
    beto: {config: attention-cls-task1, pooling: cls, model_name_or_path: dccuchile/bert-base-spanish-wwm-cased}
