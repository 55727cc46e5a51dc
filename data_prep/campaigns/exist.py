"""The EXIST lab at CLEF."""

from .campaign import Campaign, Edition, Medium

TWEET_TEST_IDS = tuple(map(str, (*range(500001, 501099), *range(600001, 600979))))
EXIST = Campaign(
    "EXIST",
    editions={
        2025: Edition(
            {
                "tweets": ("task1_1", "task1_2", "task1_3"),
                "memes": ("task2_1", "task2_2", "task2_3"),
                "videos": ("task3_1", "task3_2", "task3_3"),
            },
            "task<1-3>_<1-3>_<hard|soft>_<team>_<run>.json",
        ),
        2024: Edition(
            {"tweets": ("task1", "task2", "task3"), "memes": ("task4", "task5", "task6")},
            "task<1-6>_<hard|soft>_<team>_<run>.json",
        ),
        2023: Edition({"tweets": ("task1", "task2", "task3")}, "task<1-3>_<team>_<run>.json", keyed=True),
    },
    media={"tweets": Medium("exist", TWEET_TEST_IDS), "memes": Medium("exist-memes"), "videos": Medium("exist-videos")},
    run_numbers=(1, 2, 3),
)
