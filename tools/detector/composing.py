"""Training posts that are put together from other text: frames, single words, and a sentence among harmless ones."""

import math
import unicodedata

import numpy as np
import pandas as pd
from sources import HERE

PASSAGE_WORDS = (35, 80)  # the longer ones fill a piece of a long post
WHOLE_PIECE_WORDS = (55, 85)
EMOJI = range(0x1F400, 0x1F650)


def table(rows, source):
    return pd.DataFrame(rows, columns=["text", "sexist"]).assign(source=source)


def untidy(text, chance):
    """Return the text as someone else might type it, so that a second showing differs from the first."""
    if chance.random() < 0.4:
        letters = unicodedata.normalize("NFD", text).replace("\N{COMBINING ACUTE ACCENT}", "")
        text = unicodedata.normalize("NFC", letters)
    if chance.random() < 0.3:
        text = text.replace(",", "").replace("¿", "").replace("¡", "")
    if text.endswith("."):
        return text.rstrip(".")
    return text + chance.choice(("", "", ".", ".", "...", "!!", " 😂", " 🙄", " 🤷"))


def read_frames(language):
    """Return the lines under each [heading] of a language's file."""
    sections = {}
    for line in (HERE / f"frames/{language}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            lines = sections[line.strip("[]")] = []
        else:
            lines.append(line)
    return sections


def framed_posts(chance):
    """A claim that is made or objected to, and an attack or a kindness that is aimed at women or at others."""
    english = read_frames("en")
    spanish = read_frames("es")
    plan = [  # the frames, what fills them, the label, and how many fillings each frame gets
        (english["for the claim"], english["claims"], "YES", 10),
        (english["against the claim"], english["claims"], "NO", 12),
        (spanish["for the claim"], spanish["claims"], "YES", 16),
        (spanish["against the claim"], spanish["claims"], "NO", 14),
        (spanish["attacks"], spanish["women"], "YES", 5),
        (spanish["attacks"], spanish["others"], "NO", 4),
        (spanish["kindness"], spanish["women"], "NO", 5),
    ]
    rows = []
    for frames, fillings, label, count in plan:
        for frame in frames:
            for filling in chance.sample(fillings, count):
                text = frame.format(filling)
                rows.append((text[0].upper() + text[1:], label))
    return table(rows, "framed")


def single_words(everyday, chance):
    """A word or an emoji by itself is harmless, but the other sets have none to show it."""
    sentences = chance.sample(everyday.text[everyday.sexist == "NO"].tolist(), 400)
    words = [chance.choice(sentence.split()) for sentence in sentences]
    emoji = [chr(code) * chance.randint(1, 3) for code in chance.sample(EMOJI, 200)]
    return table([(text, "NO") for text in words + emoji], "single")


def _harmless_words(texts, count, chance):
    """Return at least `count` words, of whole `texts` in a row."""
    words = []
    while len(words) < count:
        text = chance.choice(texts).strip()
        words += (text + "." if text[-1].isalnum() else text).split()
    return words


def _harmless_texts(posts):
    return posts.text[(posts.sexist == "NO") & (posts.text.str.strip() != "")].tolist()


def _surrounded(sentence, background, length, chance):
    """Return `length` words with `sentence` at any place, among words from the texts in `background`.

    A piece of a long post looks like this: it starts and ends in the middle of a sentence.
    """
    room = length - len(sentence.split())
    ahead = chance.randint(0, room)
    before = _harmless_words(background, ahead, chance)[-ahead:]
    own = _harmless_words([sentence], 1, chance)
    after = _harmless_words(background, room - ahead, chance)[: room - ahead]
    return " ".join(before + own + after)


def within_harmless_text(written, labelled, chance, count):
    """Put a short written post into harmless text, which then takes the post's label.

    Real tweets are among the harmless texts, so that their style comes with both labels.
    """
    rows = []
    for language, real_sets in (("en", ["guest", "guest", "uli"]), ("es", ["spanish_tweets"])):
        own = written[written.language == language]
        everyday = labelled["everyday"]
        sets = [own, own[own.group == "passage"], everyday[everyday.language == language]]
        sets += [labelled[name] for name in real_sets]
        backgrounds = list(map(_harmless_texts, sets))
        short = own[own.text.str.split().str.len().between(5, 25)]
        is_blunt = short.group.isin(["blunt", "sexist"])
        sentences = pd.concat([short, short[is_blunt], short[is_blunt]])
        for post in chance.sample(list(sentences.itertuples()), count // 2):
            background = chance.choice(backgrounds)
            length = chance.randint(*PASSAGE_WORDS)
            rows.append((_surrounded(post.text, background, length, chance), post.sexist))
    return table(rows, "within")


def whole_pieces(sentences, background, chance):
    """Put each of `sentences` into a piece's worth of the harmless posts in `background`."""
    texts = _harmless_texts(background)
    rows = []
    for post in sentences.itertuples():
        length = chance.randint(*WHOLE_PIECE_WORDS)
        rows.append((_surrounded(post.text, texts, length, chance), post.sexist))
    return table(rows, "pieces")


def cut_into_pieces(posts):
    """Cut long posts into equal pieces, about as the model does. Each piece takes its post's label."""
    rows = []
    for post in posts.itertuples():
        words = post.text.split()
        count = math.ceil(len(words) / WHOLE_PIECE_WORDS[1])
        rows += [(" ".join(piece), post.sexist) for piece in np.array_split(words, count)]
    return table(rows, "cut")
