# Every baseline. An LSTM learns all chosen tasks at once; the `models` sweep trains one per task.
grid:
  config:
    [majority, minority, tfidf-svm, tfidf-random-forest, tfidf-xgboost, tfidf-logistic-regression, lstm, lstm-attention]
