"""Word lists that say whom a post is about. They label the hate-speech sets, which name no target."""

import re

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

# Wider than WOMEN, and in all six languages. An unlabelled sentence that matches it is not taken for harmless unread.
ANY_WOMAN = re.compile(
    r"\b(wom[ae]n\w*|girl\w*|lad(y|ies)|wi(fe|ves)|female\w*|femin\w+|maid\w*|wench\w*|whore\w*|bitch\w*|slut\w*"
    r"|mujer\w*|chicas?|hembras?|esposas?|señoritas?|damas?|mozas?|tías?|suegras?|viudas?|rubias?|doncellas?|put[ao]n?as?"
    r"|zorras?|guarras?|golfas?|perras?|rameras?|furcias?|brujas?|nenas?|viejas?|feas?|gordas?|tetas|falda\w*"
    r"|mulher\w*|meninas?|garotas?|moças?|raparigas?|sogras?|vadias?|vagabundas?|piranhas?"
    r"|femmes?|filles?|femelles?|putes?|salopes?|frau(en)?|weib\w*|mädchen|schlampen?|huren?"
    r"|donn[ae]|mogli?e?|ragazz[ae]|femmin\w+|puttan[ae]|troi[ae])\b",
    re.IGNORECASE,
)


def sexist_by_words(text, hate):
    """Hate is sexist if it names women and no other group. Where the target is unclear, the label stays empty."""
    names_others = bool(OTHER_GROUPS.search(text))
    if hate == "NO":
        return "NO"
    if WOMEN.search(text):
        return "" if names_others else "YES"
    if ONE_WOMAN.search(text) and not names_others:
        return ""
    return "NO"


def matches(texts, pattern):
    """Return a boolean Series that says in which of `texts` the pattern occurs."""
    return texts.map(pattern.search).astype(bool)
