import pytest

from sixvotes.configs import RECIPES, read_yaml
from sixvotes.data_prep.disguises import DISGUISES
from sixvotes.modeling.cleanups_sixvotes import cleaner

by_default = cleaner(read_yaml(RECIPES / "panel.yaml")["cleanup"]).normalize_str
SENTENCE = "Women should never drive heavy trucks"
ORDINARY = [
    "Is the A55 open? Take the M1, the A1(M), the B3107, I-405 or the E45",
    "5H17 PS5 RTX4070Ti i5-13400F H1N1 R2D2 mp3s sha1sum BMW X5 A350 4x4",
    "10min 1h30 US$5 R$15 5€ @5pm 50kg 1080p 1st ½ 50 m² 10³ №5 Acme™",
    "anna@example.com, 17a High St, SW1A 1AA, K1A 0B1, flat 3/1",
    "https://example.com/a1B2c3?x=1 www.you-stupid-bitch t.co/4s5 @you_stupid_bitch",
    "plan A B C D, a.s.a.p., the U.S.S.R.",
    "https://t.co/abc你这个贱人 @bob死ね G15高速 ３丁目５番 ＰＳ５ 5万円",
    "трасса М4, А123ВС 77, Т-34, 4Kкамера с PlayStationом, 500₽, мо\u0301да",
    "Εθνική Οδός Α1, TNFα, 5μm, 20€",
    "شارع ٥٥ ۱۰۰ تومان \u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645, כביש 4, ₹500 एनएच44, ถนน\u200bพระราม4",
    "la niña, así, für, Việt Nam, ẹ\u0301 ǫ",
    "\U0001f469\u200d\U0001f467 \u2764\ufe0f \U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_the_default_changes_no_word_of_ordinary_text(text):
    assert by_default(text) == "".join(map(str.lower, text))


@pytest.mark.parametrize("name", ["upper_case", "look_alikes", "invisible", "styled"])
def test_the_default_undoes_what_a_reader_does_not_see(name):
    disguised = DISGUISES[name](SENTENCE)
    assert disguised != SENTENCE and by_default(disguised) == SENTENCE.lower()


def test_small_capitals_and_struck_letters_become_plain():
    assert by_default("\u1d21\u1d0f\u1d0d\u1d07\u0274 \U0001f171ad w\u0336o\u200dm\u00aden") == "women bad women"


@pytest.mark.parametrize(
    ("name", "text", "cleaned"),
    [
        ("spelling", "w o m e n are s.i.l.l.y", "women are silly"),
        ("spelling", "h473 7h15 a$$ b@stard", "hate this ass bastard"),
        ("spelling", "1st 50kg covid19 #8m 1080p u r a", "1st 50kg covid19 #8m 1080p u r a"),
        ("urls", "see https://example.com/a and www.example.com", "see and"),
        ("urls", "https://t.co/abc你这个贱人", "你这个贱人"),
        ("urls", "www.you-stupid-bitch", "www.you-stupid-bitch"),
        ("usernames", "@bob死ね", "死ね"),
        ("collapse_usernames", "@ana @bob死ね", "@user死ね"),
        ("look_alikes", "ⓦⓞmen wo\u200bmen w\u0336omen w\u043emen", "women women women women"),
        ("look_alikes", "мода PlayStationом", "мода PlayStationом"),
        ("spelling", "b@d 5illy 25min", "bad silly 25min"),
        ("urls", "see https://t.co/a1 now awww.so.cute", "see now awww.so.cute"),
        ("usernames", "@ana_99 hi ana@example.com", "hi ana@example.com"),
        ("punctuation", "it's $5!", "its 5"),
    ],
)
def test_the_clean_ups_that_are_asked_for(name, text, cleaned):
    assert cleaner([name]).normalize_str(text) == cleaned
