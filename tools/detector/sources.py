"""Every set that the detector learns from or is measured on, as tables with the same columns.

id      names the post within its source; the files in labels/ and translated/ refer to it
text
split   train, dev or test
sexist  YES, NO, or empty where nobody has said
opinion a language model's label from labels/: YES, NO or UNSURE. It fills `sexist` only where that is empty.
kind    EDOS's category
hate    YES for hate against any group
"""

import csv
import re
from pathlib import Path

import pandas as pd
from word_lists import ANY_WOMAN, matches, sexist_by_words

HERE = Path(__file__).parent
SEED = 42
LANGUAGES = ("en", "es", "pt", "fr", "de", "it")
KINDS = {"1": "threat", "2": "derogation", "3": "animosity", "4": "prejudice"}  # EDOS's categories
EVERYDAY_TEST = 2000  # the first sentences of each language's file
EVERYDAY_DEV = 1000  # the next ones


def table(text, split, sexist, **more):
    return pd.DataFrame({"text": text, "split": split, "sexist": sexist, **more}).dropna(subset="text")


def yes_or_no(is_yes):
    return is_yes.map({True: "YES", False: "NO"})


def read_tsv(path):
    return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, dtype=str, keep_default_na=False)


def edos(folder):
    rows = pd.read_csv(folder / "edos/edos_labelled_aggregated.csv")
    kinds = rows.label_category.str[0].map(KINDS)
    ids = rows.rewire_id.str.removeprefix("sexism2022_english-")
    return table(rows.text, rows.split, yes_or_no(rows.label_sexist == "sexist"), kind=kinds, id=ids)


def hate_table(rows):
    hate = yes_or_no(rows.label == 1)
    sexist = list(map(sexist_by_words, rows.text.fillna(""), hate))
    return table(rows.text, rows.split, sexist, hate=hate)


def dynahate(folder):
    return hate_table(pd.read_csv(folder / "dynahate/dynahate.csv"))


def gahd(folder):
    return hate_table(pd.read_csv(folder / "gahd/gahd_disaggregated.csv"))


def hatemoji(folder):
    rows = pd.concat(map(pd.read_csv, sorted(folder.glob("hatemoji/*.csv"))), ignore_index=True)
    is_against_women = rows.target.str.contains("'wom'")
    is_against_some_women = rows.target.str.contains("wom") & ~is_against_women
    sexist = yes_or_no(is_against_women).mask(is_against_some_women, "")
    return table(rows.text, rows.split, sexist, hate=yes_or_no(rows.label_gold == 1))


def pejorativity(folder):
    rows = pd.read_csv(folder / "pejorativity/pejorativity.csv")
    return table(rows.text.str.replace("\\n", " "), "train", yes_or_no(rows.misogyny == 1))


def guest(folder):
    """Guest has no dev split, so a fifth of its long training posts make one."""
    rows = pd.read_csv(folder / "guest/final_labels.csv").sort_values("level_1", kind="stable")
    rows = rows.drop_duplicates("entry_id")  # a post has a row for each category, and Misogynistic sorts first
    posts = table(rows.body, rows.split, yes_or_no(rows.level_1 == "Misogynistic"), highlight=rows.highlight)
    long_posts = posts[(posts.split == "train") & (posts.text.str.len() > 560)]
    posts.loc[long_posts.sample(frac=0.2, random_state=SEED).index, "split"] = "dev"
    return posts


def uli_votes(path):
    """Return each tweet's text, its YES votes for gendered abuse, and its voters."""
    rows = pd.read_csv(path, lineterminator="\n").rename(columns=str.strip)
    votes = rows.filter(regex=r"_a\d").apply(pd.to_numeric, errors="coerce")
    return pd.DataFrame({"text": rows.text, "yes": votes.sum(axis=1), "voters": votes.count(axis=1)})


def uli(folder):
    """The English tweets. Every eighth training tweet makes the dev split."""
    parts = [uli_votes(folder / f"uli/{split}_en_l1.csv").assign(split=split) for split in ("train", "test")]
    rows = pd.concat(parts, ignore_index=True)
    split = rows.split.mask((rows.split == "train") & (rows.index % 8 == 0), "dev")
    text = rows.text.str.replace(r"(<handle replaced>\s*)+", "[USER] ", regex=True)
    return table(text, split, yes_or_no(2 * rows.yes > rows.voters))


def tupy(folder):
    """Half of the tweets are for testing, and a tenth are the dev split."""
    rows = pd.read_csv(folder / "tupy/tupy_raw_sum.csv").drop_duplicates("text").sample(frac=1, random_state=SEED)
    split = pd.cut(range(len(rows)), [-1, len(rows) * 0.5, len(rows) * 0.6, len(rows)], labels=["test", "dev", "train"])
    return table(rows.text, list(split), yes_or_no(rows.misogyny >= 2))


def spanish_tweets(folder):
    """Its coders judged toxicity, so the labels for sexism are in labels/. Every fourth tweet makes the dev split."""
    rows = pd.concat(map(pd.read_csv, sorted(folder.glob("spanish-toxicity/*.csv"))), ignore_index=True)
    split = ["dev" if row % 4 == 0 else "train" for row in rows.index]
    return table(rows.text, split, "", is_toxic=rows.coder_1 + rows.coder_2 > 0)


def mlma(folder):
    """The English tweets, which only set the threshold. Their own labels are too noisy, so labels/ has others."""
    rows = pd.read_csv(folder / "mlma/en.csv")
    escape = re.compile(r"(\\u[0-9a-f]{4})+")
    text = rows.tweet.str.replace(escape, _unescaped, regex=True).str.replace("@URL", "[URL]")
    return table(text, "dev", "", group=rows.group)


def _unescaped(match):
    return bytes.fromhex(match[0].replace("\\u", "")).decode("utf-16-be", errors="ignore")


def everyday(folder):
    """Nobody labelled these sentences. They count as harmless, unless they speak of women: labels/ has those."""
    parts = []
    for language in LANGUAGES:
        text = pd.Series((folder / f"everyday/{language}.txt").read_text(encoding="utf-8").splitlines())
        split = pd.Series("train", text.index)
        split.iloc[: EVERYDAY_TEST + EVERYDAY_DEV] = "dev"
        split.iloc[:EVERYDAY_TEST] = "test"
        sexist = matches(text, ANY_WOMAN).map({True: "", False: "NO"})
        parts.append(table(text, split, sexist, language=language, id=language + text.index.astype(str)))
    return pd.concat(parts, ignore_index=True)


READERS = (edos, dynahate, gahd, hatemoji, pejorativity, guest, uli, tupy, spanish_tweets, mlma, everyday)


def public_posts(folder):
    """Return all the sets in one table, with each reader's name under `source`."""
    parts = []
    for reader in READERS:
        posts = reader(folder).assign(source=reader.__name__)
        if "id" not in posts:
            posts["id"] = posts.index.astype(str)
        parts.append(with_opinions(posts, HERE / "labels" / f"{reader.__name__}.tsv"))
    return pd.concat(parts, ignore_index=True).astype(object).fillna("")


def with_opinions(posts, path):
    if not path.exists():
        return posts
    opinion = posts.id.map(read_tsv(path).set_index("id").sexist)
    is_filled = (posts.sexist == "") & opinion.isin(["YES", "NO"])
    return posts.assign(opinion=opinion, sexist=posts.sexist.mask(is_filled, opinion))


def written_posts():
    """Return the training posts that a language model wrote and labelled. Each file had a brief of its own."""
    batches = [read_tsv(path).assign(source=path.stem) for path in sorted(HERE.glob("written/*.tsv"))]
    return pd.concat(batches, ignore_index=True)


def translated_posts(edos):
    """Return a language model's Spanish translations of `edos` posts, with the originals' labels."""
    translations = pd.concat(map(read_tsv, sorted(HERE.glob("translated/*.tsv"))))
    return translations.merge(edos[["id", "sexist", "kind"]], on="id").assign(source="translated", language="es")
