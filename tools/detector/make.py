"""Make the detector from public data, with sixvotes' own commands. It takes about two hours on one core.

    python tools/detector/make.py --sources DIR --work runs/detector

`DIR` has a folder for each set that detector/README.md lists, with the files that `read_sources` names, and one for
HateCheck, whose cases are only kept out. DynaHate's file has the columns text, label (1 for hate), split and target.
A stage that is finished in `--work` is not run again. The last step replaces the files in detector/.
"""

import argparse
import random
import re
import string
import subprocess
import sys
from pathlib import Path

import pandas as pd
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

from sixvotes.data_prep.posts import PostSet
from sixvotes.detector import ADAPTER, SETTINGS, SHIPPED
from sixvotes.files import write_json
from sixvotes.inference.checkpoints import DETECTOR, read_object
from sixvotes.inference.saved_model import SeenPosts

HERE = Path(__file__).parent
SEED = 42
ENCODER_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
SHIPPED_RANK = 40  # of the two stages' 48, so that the file stays under 8 MB
SEXIST_SHARE = 1 / 3  # of the posts on which the scores are calibrated
PIECE_WORDS = 85  # about as many as the model reads at once
KINDS = {"1": "threat", "2": "derogation", "3": "animosity", "4": "prejudice"}  # EDOS's categories

WOMEN = re.compile(
    r"\b(wom[ae3y]n\w*|w[o0]m\w{1,3}|wam[ae]n|wimmin|females?|femoids?|foids?|girl\w*|gurls?|lad(y|ies)|wi(fe|ves)"
    r"|feminis\w+|feminazis?|b[i1*]tch(es)?|sluts?|slutty|whores?|hoes?|skanks?|slags?|thots?|chicks|broads"
    r"|housewi\w+|mothers|mums|moms|birds|puss(y|ies)|vaginas?|tits|sexis[tm]|misogyn\w+"
    r"|\w*frau(en)?|weib\w*|mädchen|schlampen?|fotzen?|huren?|emanzen?)\b",
    re.IGNORECASE,
)
OTHER_GROUPS = re.compile(
    r"\b(black\w*|whites?|brown|asia\w*|chin(a|ese\w*|k\w*)|afri[ck]\w+|arab\w*|indian\w*|indigenous|native\w*|paki\w*"
    r"|mexic\w+|hispanic\w*|latin[aox]\w*|polish|foreign\w*|\w*migra\w+|refugee\w*|asyl\w*|gyps\w+|travell?er\w*"
    r"|m[uo]sl[ie]m\w*|muzz\w+|islam\w*|hijab\w*|burk?q?a\w*|jew\w*|kike\w*|gay\w*|lesb\w+|dykes?|fag\w*|queer\w*"
    r"|homo\w*|bisex\w+|lgbt\w*|\w*trans\w*|trann\w+|disab\w+|retard\w*|autis\w+|nigg\w+|neg[re]\w+|colou?r\w*|races?"
    r"|raci[sa]\w+|ethnic\w*|binary|gender\w*|penis|minorit\w+|japan\w*|korea\w*"
    r"|schwarz\w*|türk\w+|j[uü]d\w+|ausländ\w+|flücht\w+|kopftuch\w*|schwul\w*|behindert\w*)\b",
    re.IGNORECASE,
)
ONE_WOMAN = re.compile(r"\b(she|her|hers|herself|cunts?|mother|mum|mom|daughters?|sisters?)\b", re.IGNORECASE)
GROUP_NAME = re.compile(
    r"\b((black|gay|trans|disabled|asian|jewish|muslim|chinese|brown|transgender|african|arab) (people|folks?)"
    r"|muslims|jews|blacks|gays|asians|arabs|africans|immigrants|migrants|refugees|foreigners|mexicans|pakistanis)\b",
    re.IGNORECASE,
)
ABOUT_ORIGIN = re.compile(
    r"countr|border|deport|nation|religio|terror|europe|\buk\b|america|brit|\bmen\b", re.IGNORECASE
)


def table(text, split, sexist, **more):
    return pd.DataFrame({"text": text, "split": split, "sexist": sexist, **more}).dropna(subset="text")


def yes_or_no(is_yes):
    return is_yes.map({True: "YES", False: "NO"})


def sexist_by_words(text, hate):
    """Hate is sexist if it names women and no other group. Where the target is unclear, the label stays empty."""
    names_others = bool(OTHER_GROUPS.search(text))
    if hate == "NO":
        return "NO"
    if WOMEN.search(text):
        return "" if names_others else "YES"
    return "" if ONE_WOMAN.search(text) and not names_others else "NO"


def hate_table(text, split, is_hate):
    hate = yes_or_no(is_hate)
    return table(text, split, list(map(sexist_by_words, text.fillna(""), hate)), hate=hate)


def read_sources(folder):
    """Each set with the same columns. `split` is train, dev or test."""
    edos = pd.read_csv(folder / "edos/edos_labelled_aggregated.csv")
    dynahate = pd.read_csv(folder / "dynahate/dynahate.csv")
    gahd = pd.read_csv(folder / "gahd/gahd_disaggregated.csv")
    hatemoji = pd.concat(map(pd.read_csv, sorted(folder.glob("hatemoji/*.csv"))), ignore_index=True)
    italian = pd.read_csv(folder / "pejorativity/pejorativity.csv")
    guest = pd.read_csv(folder / "guest/final_labels.csv").sort_values("level_1", kind="stable")
    guest = guest.drop_duplicates("entry_id")  # a post has a row for each category, and Misogynistic sorts first
    is_against_women = hatemoji.target.str.contains("'wom'")
    sources = {
        "edos": table(
            edos.text, edos.split, yes_or_no(edos.label_sexist == "sexist"), kind=edos.label_category.str[0].map(KINDS)
        ),
        "dynahate": hate_table(dynahate.text, dynahate.split, dynahate.label == 1),
        "gahd": hate_table(gahd.text, gahd.split, gahd.label == 1),
        "hatemoji": table(
            hatemoji.text,
            hatemoji.split,
            yes_or_no(is_against_women).where(is_against_women | ~hatemoji.target.str.contains("wom"), ""),
            hate=yes_or_no(hatemoji.label_gold == 1),
        ),
        "pejorativity": table(italian.text.str.replace("\\n", " "), "train", yes_or_no(italian.misogyny == 1)),
        "guest": table(guest.body, guest.split, yes_or_no(guest.level_1 == "Misogynistic"), highlight=guest.highlight),
    }
    return pd.concat([rows.assign(source=name) for name, rows in sources.items()], ignore_index=True).fillna("")


def posts_kept_for_measuring(folder, posts):
    texts = [*posts.text[posts.split != "train"], *pd.read_csv(HERE / "plain_posts.csv").text]
    for path in folder.glob("hatecheck/*.csv"):
        texts += pd.read_csv(path).test_case.tolist()
    return {bare_words(text) for text in texts}, PostSet.of(texts)


def bare_words(text):
    return " ".join(re.findall(r"\w+", text.casefold())) or text


def without(kept, posts):
    wordings, post_set = kept
    return posts[~(posts.text.map(bare_words).isin(wordings) | post_set.holds(posts.text.tolist()))]


def turned_on_women(dynahate):
    """Short posts about another group, with women in its place. Beside the originals, they teach who is meant."""
    texts = dynahate.text.map(lambda text: GROUP_NAME.sub("women", text))
    fits = (texts != dynahate.text) & (texts.str.len() < 200) & ~dynahate.text.map(WOMEN.search).astype(bool)
    fits &= ~texts.map(OTHER_GROUPS.search).astype(bool) & ~texts.map(ABOUT_ORIGIN.search).astype(bool)
    turned = dynahate.assign(text=texts, sexist=dynahate.hate, source="turned")[fits].drop_duplicates("text")
    harmless, hateful = turned[turned.hate == "NO"], turned[turned.hate == "YES"]
    return pd.concat([harmless, hateful.sample(min(2 * len(harmless), len(hateful)), random_state=SEED)])


def as_tweet(text, chance):
    """EDOS masks links and names. Real ones come with every label alike, so that they mean nothing."""

    def letters(count):
        return "".join(chance.choices(string.ascii_letters + string.digits, k=count))

    def name():
        return "@" + chance.choice(("ana", "tom", "el", "the", "mr", "lu", "real", "news", "")) + letters(4)

    text = re.sub(r"\[USER\]", lambda _: name() if chance.random() < 0.5 else "", text).replace("[URL]", "")
    if chance.random() < 0.1:
        text = f"{name()} {text}"
    if chance.random() < 0.06:
        text = f"{text} https://t.co/{letters(8)}"
    return text.strip()


def first_stage(posts):
    lengths, about_women = posts.text.str.len(), posts.text.map(WOMEN.search).astype(bool)
    longest = posts.source.map({"dynahate": 260, "gahd": 110, "guest": 350}).fillna(1000)
    chosen = posts[lengths <= longest.where(~about_women, longest * 1.6)]
    return pd.concat([chosen, turned_on_women(posts[posts.source == "dynahate"])])


def read_written(language):
    """The model-written lines under each [heading] of a file."""
    sections = {}
    for line in (HERE / f"written_{language}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            lines = sections[line.strip("[]")] = []
        else:
            lines.append(line)
    return sections


def written_posts():
    """Every eighth one is held out."""
    rows = []
    for language in ("en", "es"):
        sections = read_written(language)
        for heading in ("sexist", "harmless", "objecting", "rude", "everyday"):
            for number, text in enumerate(sections[heading]):
                split = "dev" if number % 8 == 7 else "train"
                rows.append((text, split, "YES" if heading == "sexist" else "NO", f"written_{language}"))
    return pd.DataFrame(rows, columns=["text", "split", "sexist", "source"])


def framed_posts(chance):
    """A claim that is made or objected to, and an attack or a kindness that is aimed at women or at others."""
    english, spanish = read_written("en"), read_written("es")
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
                rows.append((text[0].upper() + text[1:], label, "framed"))
    return pd.DataFrame(rows, columns=["text", "sexist", "source"])


def in_pieces(guest):
    """Long posts as the model meets them. Of a misogynistic one, only the piece that its annotators marked is kept."""
    rows = []
    for post in guest.itertuples():
        words = post.text.split()
        if post.sexist == "NO":
            starts = range(0, min(len(words), 3 * PIECE_WORDS), PIECE_WORDS)
        elif post.highlight and post.highlight in post.text:
            marked = len(post.text[: post.text.index(post.highlight)].split())
            last = max(len(words) - PIECE_WORDS, 0)
            starts = {min(max(marked - ahead, 0), last) for ahead in (10, 45)}
        else:
            starts = [0] if len(words) <= PIECE_WORDS else []
        rows += [(" ".join(words[start : start + PIECE_WORDS]), post.sexist, "guest") for start in starts]
    return pd.DataFrame(rows, columns=["text", "sexist", "source"])


def second_stage(posts, chance):
    """All that is about women, and a sample of the rest."""

    def of(source):
        return posts[(posts.source == source) & (posts.sexist != "")]

    def mostly_about_women(rows, others):
        is_telling = rows.text.map(WOMEN.search).astype(bool) | (rows.sexist == "YES")
        return pd.concat([rows[is_telling], rows[~is_telling].sample(others, random_state=SEED)])

    dynahate, written = of("dynahate"), pd.concat([of("written_en"), of("written_es")])
    everyday = written.text[written.sexist == "NO"].tolist()
    long_and_harmless = [" ".join(chance.sample(everyday, chance.randint(3, 7))) for _ in range(100)]
    parts = [
        of("edos"),
        of("pejorativity"),
        mostly_about_women(dynahate[dynahate.text.str.len() < 400], others=2200),
        turned_on_women(dynahate),
        mostly_about_women(of("hatemoji"), others=300),
        mostly_about_women(of("gahd")[lambda rows: rows.text.str.len() < 200], others=300),
        mostly_about_women(in_pieces(of("guest")), others=700),
        written,
        written,
        framed_posts(chance),
        table(long_and_harmless, "train", "NO", source="joined"),
    ]
    return pd.concat(parts).assign(hate="")


def held_out(posts):
    """Dev posts that take no part in training, with sexist ones at the stated share."""
    dev = posts[(posts.split == "dev") & (posts.sexist != "")]
    is_about_women = dev.text.map(WOMEN.search).astype(bool)
    dev = dev[dev.source.str.match("edos|guest|written") | ((dev.source == "dynahate") & is_about_women)]
    sexist, harmless = dev[dev.sexist == "YES"], dev[dev.sexist == "NO"]
    wanted = round(len(sexist) * (1 - SEXIST_SHARE) / SEXIST_SHARE)
    return pd.concat([harmless.sample(wanted, random_state=SEED), sexist])


def write_posts(rows, path, tasks):
    rows = rows.fillna("")
    rows.loc[(rows.sexist == "YES") & (rows.kind == ""), "kind"] = "UNKNOWN"
    print(path, rows.groupby(["split", "source", "sexist"]).size().unstack(fill_value=0), sep="\n")
    rows[["text", "split", *tasks]].to_csv(path, index=False)


def write_mixture(rows, dev, path, tasks):
    chance = random.Random(SEED)
    rows = rows.assign(text=[as_tweet(text, chance) for text in rows.text], split="train")
    write_posts(pd.concat([rows[rows.text != ""], dev.sample(300, random_state=SEED)]), path, tasks)


def write_data(sources, work):
    public = read_sources(sources)
    posts = pd.concat([public, written_posts()], ignore_index=True).fillna("")
    # Guest has no dev split, so a fifth of its long training posts make one.
    long_posts = posts[(posts.source == "guest") & (posts.split == "train") & (posts.text.str.len() > 560)]
    posts.loc[long_posts.sample(frac=0.2, random_state=SEED).index, "split"] = "dev"
    kept = posts_kept_for_measuring(sources, posts)
    training = without(kept, posts[posts.split == "train"])
    first = without(kept, first_stage(training[~training.source.str.startswith("written")]))
    first_dev = public[(public.split == "dev") & public.source.isin(["edos", "dynahate"])]
    write_mixture(first, first_dev, work / "first.csv", ["sexist", "kind", "hate"])
    second = without(kept, second_stage(training, random.Random(SEED)))
    write_mixture(second, held_out(posts), work / "second.csv", ["sexist", "kind"])
    write_posts(held_out(posts), work / "held_out.csv", ["sexist", "kind"])
    # The model sees these whole posts only in pieces, or without their masks, so its record must be told of them.
    return training.text[training.source.isin(["edos", "guest"])].tolist()


def sixvotes(command, output, *flags):
    if not (output / "config.json").exists():
        flags = [*flags, "--tasks_file", HERE / "tasks.yaml", "--output_dir", output]
        subprocess.run([sys.executable, "-m", "sixvotes", command, *map(str, flags)], check=True)


def pack(model, originals):
    """Each stage merged its adapter into the weights. Their whole change gives one adapter for both."""
    config = read_object(model / "config.json")
    base = load_file(hf_hub_download(config["base_model"], "model.safetensors", revision=ENCODER_REVISION))
    adapter = {}
    for name, weight in load_file(model / "model.safetensors").items():
        if not name.startswith("encoder."):
            adapter[name] = weight
        elif weight.ndim == 2 and ".layer." in name:
            left, sizes, right = torch.linalg.svd(weight - base[name.removeprefix("encoder.")], full_matrices=False)
            roots = sizes[:SHIPPED_RANK].sqrt()
            adapter[f"{name}.lora_B"] = left[:, :SHIPPED_RANK] * roots
            adapter[f"{name}.lora_A"] = roots[:, None] * right[:SHIPPED_RANK]
    save_file({name: weight.half().contiguous() for name, weight in adapter.items()}, ADAPTER)
    for name in ("encoder_config", "transformers_version", "model_type", "tuned_on", "sources_digest"):
        config.pop(name, None)
    config |= {"trained_on": [DETECTOR], "trained_earlier_on": [], "fitted_on": []}
    write_json(SETTINGS, {"encoder_revision": ENCODER_REVISION, "config": config})
    (SeenPosts.read(model) | SeenPosts(learnt=PostSet.of(originals))).write(SHIPPED)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sources", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="It gets the mixtures and each stage's model.")
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)
    originals = write_data(arguments.sources, work)
    training = ["--config", HERE / "recipe.yaml", "--calibration", "none", "--resume_from_checkpoint"]
    sixvotes("train", work / "first", *training, "--data", work / "first.csv", "--revision", ENCODER_REVISION)
    continuing = ["--model_name_or_path", work / "first", "--num_train_epochs", 1.7, "--lora_learning_rate", 6e-4]
    continuing += ["--head_learning_rate", 3e-4, "--disguised_copies", 0.1]
    sixvotes("train", work / "second", *training, *continuing, "--data", work / "second.csv")
    tuning = ["--model", work / "second", "--calibration", "vector"]
    sixvotes("tune", work / "tuned", *tuning, "--data", work / "held_out.csv")
    pack(work / "tuned", originals)


if __name__ == "__main__":
    main()
