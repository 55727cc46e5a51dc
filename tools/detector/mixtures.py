"""What each stage of training sees."""

import random
import re
import string

import pandas as pd
from composing import (
    WHOLE_PIECE_WORDS,
    cut_into_pieces,
    framed_posts,
    single_words,
    untidy,
    whole_pieces,
    within_harmless_text,
)
from sources import HERE, SEED, read_tsv, translated_posts, written_posts
from word_lists import ABOUT_ORIGIN, GROUP_NAME, OTHER_GROUPS, WOMEN, matches

from sixvotes.data_prep.posts import PostSet

PIECE_WORDS = 60  # of the passages that are cut from long posts
SPOT_CHECKS = ("Women", "Karen", "\N{WOMAN}")  # tests/detector asks about these
# These were written for the third stage.
LAST_BATCHES = ("objections_en", "objections_es", "rudeness_es", "replies_en", "replies_es", "portuguese")
VOTES = {"YES": "YES|YES", "UNSURE": "YES|NO", "NO": "NO|NO"}  # what the language model's opinion counts for


def bare_words(text):
    return " ".join(re.findall(r"\w+", text.casefold())) or text


class KeptOut:
    """The posts that serve for measuring. No mixture may hold one, or a copy with other case or punctuation."""

    def __init__(self, folder, posts):
        texts = [*posts.text[posts.split != "train"], *SPOT_CHECKS]
        for path in HERE.glob("*_posts.tsv"):
            texts += read_tsv(path).text.tolist()
        for path in folder.glob("hatecheck/*.csv"):
            texts += pd.read_csv(path).test_case.tolist()
        self.wordings = set(map(bare_words, texts))
        self.post_set = PostSet.of(texts)

    def removed_from(self, posts):
        has_same_words = posts.text.map(bare_words).isin(self.wordings)
        is_copy = self.post_set.holds(posts.text.tolist())
        return posts[~(has_same_words | is_copy)]


def drawn(posts, count):
    return posts.sample(min(count, len(posts)), random_state=SEED)


def shorter_than(posts, characters):
    return posts[posts.text.str.len() < characters]


def mostly_about_women(posts, others):
    """Keep the sexist posts, those that name women, and so many `others`."""
    is_telling = matches(posts.text, WOMEN) | (posts.sexist == "YES")
    return pd.concat([posts[is_telling], drawn(posts[~is_telling], others)])


def turned_on_women(dynahate):
    """Short posts about another group, with women in its place. Beside the originals, they teach who is meant."""
    about_others = dynahate[matches(dynahate.text, GROUP_NAME) & ~matches(dynahate.text, WOMEN)]
    text = about_others.text.str.replace(GROUP_NAME, "women", regex=True)
    turned = shorter_than(about_others.assign(text=text, sexist=about_others.hate, source="turned"), 200)
    turned = turned[~matches(turned.text, OTHER_GROUPS) & ~matches(turned.text, ABOUT_ORIGIN)].drop_duplicates("text")
    harmless = turned[turned.hate == "NO"]
    return pd.concat([harmless, drawn(turned[turned.hate == "YES"], 2 * len(harmless))])


def passages(guest):
    """Cut Guest's posts into passages. Of a misogynistic one, keep only the passages that its annotators marked."""
    rows = []
    for post in guest.itertuples():
        words = post.text.split()
        if post.sexist == "NO":
            starts = range(0, min(len(words), 3 * PIECE_WORDS), PIECE_WORDS)
        elif post.highlight and post.highlight in post.text:
            marked = len(post.text[: post.text.index(post.highlight)].split())
            last = max(len(words) - PIECE_WORDS, 0)
            starts = sorted({min(max(marked - ahead, 0), last) for ahead in (5, 30)})
        else:
            starts = [0] if len(words) <= PIECE_WORDS else []
        rows += [(" ".join(words[start : start + PIECE_WORDS]), post.sexist, "guest") for start in starts]
    return pd.DataFrame(rows, columns=["text", "sexist", "source"])


def first_stage(posts):
    """The public sets. Hate against any group is learnt too, because it teaches negation and counter-speech."""
    source = dict(list(posts.groupby("source")))
    everyday = source["everyday"]
    parts = [
        source["edos"],
        mostly_about_women(shorter_than(source["dynahate"], 220), others=11_000),
        turned_on_women(source["dynahate"]),
        mostly_about_women(source["hatemoji"], others=1000),
        mostly_about_women(shorter_than(source["gahd"], 160), others=1000),
        source["pejorativity"],
        mostly_about_women(passages(source["guest"]), others=300),
        mostly_about_women(source["tupy"], others=1000),
        drawn(everyday[everyday.sexist == "NO"], 1500),
    ]
    return pd.concat(parts)


def with_both_opinions(tweets):
    """Give a tweet the annotators' label, if any, and the language model's. Where they differ, the target is soft."""
    votes = (tweets.sexist + "|" + tweets.opinion.map(VOTES).fillna("")).str.strip("|")
    return tweets.assign(sexist=votes)


def real_tweets(source):
    """The tweets that may be sexist, the clear ones twice, and a sample of the harmless ones."""
    parts = []
    for name, harmless in (("uli", 1500), ("tupy", 1200), ("spanish_tweets", 900)):
        tweets = with_both_opinions(source[name])
        has_yes = tweets.sexist.str.contains("YES")
        is_clear = tweets.sexist.str.startswith("YES") if name == "tupy" else tweets.opinion == "YES"
        about_women_first = tweets[~has_yes].sample(frac=1, random_state=SEED).sort_values("opinion", ascending=False)
        parts += [tweets[has_yes], tweets[is_clear], about_women_first[:harmless]]
    return pd.concat(parts)


def everyday_sentences(everyday, spanish, others):
    """All that were read because they speak of women, and so many more in Spanish and in each other language."""
    parts = [everyday[everyday.opinion.isin(["YES", "NO"])]]
    for language, sentences in everyday[(everyday.opinion == "") & (everyday.sexist == "NO")].groupby("language"):
        parts.append(drawn(sentences, spanish if language == "es" else others))
    return pd.concat(parts)


def second_stage(posts):
    """The posts about women. Every language and register has both labels, so that none becomes a shortcut."""
    chance = random.Random(SEED)
    source = dict(list(posts.groupby("source")))
    labelled = {name: rows[rows.sexist != ""] for name, rows in source.items()}
    written = written_posts()
    written = written[~written.source.isin(LAST_BATCHES)]
    guest = passages(source["guest"])
    parts = [
        source["edos"],
        translated_posts(source["edos"]),
        written,
        written.assign(text=[untidy(text, chance) for text in written.text]),
        framed_posts(chance),
        single_words(labelled["everyday"], chance),
        within_harmless_text(written, labelled | {"guest": guest}, chance, count=2000),
        real_tweets(source),
        everyday_sentences(source["everyday"], spanish=3500, others=500),
        mostly_about_women(shorter_than(labelled["dynahate"], 180), others=1200),
        turned_on_women(source["dynahate"]),
        drawn(mostly_about_women(labelled["hatemoji"], others=200), 600),
        drawn(mostly_about_women(shorter_than(labelled["gahd"], 160), others=200), 700),
        drawn(source["pejorativity"], 600),
        mostly_about_women(guest, others=100),
    ]
    return pd.concat(parts)


def long_post_pieces(written, labelled, chance):
    """Pieces as a long post gives them. Most are harmless, since one false alarm among them flags the whole post."""
    guest = labelled["guest"]
    is_long = guest.text.str.split().str.len() > WHOLE_PIECE_WORDS[1]
    everyday = labelled["everyday"]
    backgrounds = {"en": passages(guest), "es": everyday[everyday.language == "es"]}
    # An implied remark among other sentences is too faint a sign: it teaches the model to flag any passage.
    plain = written[(written.sexist == "NO") | written.group.isin(["blunt", "sexist"])]
    short = plain[plain.text.str.split().str.len().between(5, 25)]
    parts = [
        cut_into_pieces(guest[is_long & (guest.sexist == "NO")]),
        guest[is_long & (guest.sexist == "YES")],
        mostly_about_women(passages(guest[~is_long | (guest.sexist == "YES")]), others=100),
        within_harmless_text(plain, labelled | {"guest": backgrounds["en"]}, chance, count=500),
    ]
    for language, harmless_count in (("en", 150), ("es", 450)):
        own = short[short.language == language]
        sentences = pd.concat([drawn(own[own.sexist == "YES"], 350), drawn(own[own.sexist == "NO"], harmless_count)])
        parts.append(whole_pieces(sentences, backgrounds[language], chance))
    return pd.concat(parts)


def third_stage(posts):
    """The main sets again, with what the second stage gets wrong: replies, objections, everyday text and long posts."""
    chance = random.Random(SEED + 1)
    source = dict(list(posts.groupby("source")))
    labelled = {name: rows[rows.sexist != ""] for name, rows in source.items()}
    written = written_posts()
    last = written[written.source.isin(LAST_BATCHES)]
    again = pd.concat([drawn(written.drop(last.index), 4500), drawn(last, 1200)])
    parts = [
        source["edos"],
        drawn(translated_posts(source["edos"]), 2000),
        last,
        again.assign(text=[untidy(text, chance) for text in again.text]),
        drawn(framed_posts(chance), 600),
        drawn(single_words(labelled["everyday"], chance), 300),
        long_post_pieces(written, labelled, chance),
        drawn(real_tweets(source), 4000),
        everyday_sentences(source["everyday"].sample(frac=1, random_state=SEED), spanish=7000, others=1200),
        drawn(turned_on_women(source["dynahate"]), 1000),
        drawn(mostly_about_women(shorter_than(labelled["dynahate"], 120), others=400), 1000),
        drawn(source["pejorativity"], 300),
    ]
    return pd.concat(parts)


def as_tweet(text, chance):
    """The sets mask links and names, each in its own way. Real ones come with every label alike, to mean nothing."""

    def letters(count):
        return "".join(chance.choices(string.ascii_letters + string.digits, k=count))

    def name():
        return "@" + chance.choice(("ana", "tom", "el", "the", "mr", "lu", "real", "news", "")) + letters(4)

    text = re.sub(r"(\[USER\] *|@user *)+", lambda _: f"{name()} " if chance.random() < 0.4 else "", text)
    text = re.sub(r"\[URL\]| link$", "", text)
    if chance.random() < 0.1:
        text = f"{name()} {text}"
    if chance.random() < 0.05:
        text = f"{text} https://t.co/{letters(10)}"
    return text.strip()


def write_mixture(rows, posts, path, tasks):
    """Write the training `rows`, and a few of the dev `posts` by which the run logs its progress."""
    chance = random.Random(SEED)
    rows = rows.assign(text=[as_tweet(text, chance) for text in rows.text], split="train")
    dev = posts[(posts.split == "dev") & posts.source.isin(["edos", "dynahate"]) & (posts.sexist != "")]
    rows = pd.concat([rows[rows.text != ""], drawn(dev, 200)]).fillna("")
    rows.loc[(rows.sexist == "YES") & (rows.kind == ""), "kind"] = "UNKNOWN"
    print(path, rows.groupby(["split", "source", "sexist"]).size().unstack(fill_value=0), sep="\n")
    rows[["text", "split", *tasks]].to_csv(path, index=False)
