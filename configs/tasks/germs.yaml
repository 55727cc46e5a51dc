# GERMS-AT (Krenn, Petrak and Gross, GermEval 2024 GerMS-Detect), with named annotators' ratings of sexism.
panel_size: 5
tasks:
  - name: sexism_rating
    labels: [0-Kein, 1-Gering, 2-Vorhanden, 3-Stark, 4-Extrem]
data_set:
  title: GERMS-AT
  credit: Krenn, Petrak and Gross (OFAI, GermEval 2024 GerMS-Detect) and their annotators
  terms: CC BY-NC-SA 4.0, for scientific use only.
  languages: [de]
  task: sexism_rating
  downloads:
    - url: https://raw.githubusercontent.com/OFAI/GermEval2024-GerMS/7a2b8b8658b97914f4b9eef0bb5e7200ceae7136/site/data/germeval-development-train.jsonl.gz
      sha256: 2fb04ce0d61fcad906e9fa9ab668cc812283d8a7b06cae8f2b8a29e51a1891c9
      split: train
    - url: https://raw.githubusercontent.com/OFAI/GermEval2024-GerMS/7a2b8b8658b97914f4b9eef0bb5e7200ceae7136/site/data/germeval-development-test.jsonl.gz
      sha256: c999806470f69ce73bb81774218f2ca3fadec8be2fd992fdf68589f1aca5be61
      split: dev
    - url: https://raw.githubusercontent.com/OFAI/GermEval2024-GerMS/7a2b8b8658b97914f4b9eef0bb5e7200ceae7136/site/data/germeval-development-targets.json.gz
      sha256: 4133301cafadf3e4192b5ad762dd0fa707931a41b00898f2b06857f5927d4ab2
      split: dev
      has_posts: false
    - url: https://raw.githubusercontent.com/OFAI/GermEval2024-GerMS/7a2b8b8658b97914f4b9eef0bb5e7200ceae7136/site/data/germeval-competition-test.jsonl.gz
      sha256: ab6fd402760bbf00521c338c2684c8136ffbef0c5be7dc058d7730a61df477ec
      split: test
    - url: https://raw.githubusercontent.com/OFAI/GermEval2024-GerMS/7a2b8b8658b97914f4b9eef0bb5e7200ceae7136/site/data/germeval-competition-targets.json.gz
      sha256: 3491df5b7ccfb89b06d5caba03322ae594bff705422fd5193fd2d149f7ec9ac2
      split: test
      has_posts: false
