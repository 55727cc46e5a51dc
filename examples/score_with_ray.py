"""Score a folder of Parquet files with Ray Data, and keep their columns.

python examples/score_with_ray.py --model runs/mine --input posts/ --output scored/ --backend onnx
"""

import argparse
import os

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray

import sixvotes


class Scorer:
    """Each worker loads the model once. Ray gives it one thread for each of its CPUs."""

    def __init__(self, model, backend):
        self.predictor = sixvotes.load_predictor(model, backend)

    def __call__(self, posts):
        answers = sixvotes.to_dataframe(self.predictor.predict(posts))
        return posts.join(answers.set_axis(posts.index))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--model", "--input", "--output"):
        parser.add_argument(name, required=True, type=os.path.abspath)
    parser.add_argument("--backend", default="torch")
    parser.add_argument("--workers", type=int, default=1, help="Leave a core free for reading and writing.")
    arguments = parser.parse_args()
    ray.init(include_dashboard=False)
    scored = ray.data.read_parquet(arguments.input).map_batches(
        Scorer,
        fn_constructor_args=(arguments.model, arguments.backend),
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        batch_format="pandas",
        batch_size=1024,
        num_cpus=1,
    )
    scored.write_parquet(arguments.output, mode=ray.data.SaveMode.ERROR)


if __name__ == "__main__":
    main()
