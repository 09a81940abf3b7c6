import unicodedata

import pytest
from gqa_vocab import clean_label, is_word, tokenize
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Is the DOG  on 2 mats?", "is the dog on 2 mats ?"),
        (
            "What's the man's T-shirt, red - or not?",
            "what ' s the man ' s t-shirt , red - or not ?",
        ),
        ("Dov'è l'uomo?", "dov ' è l ' uomo ?"),
        ("Dov\u2019E\u0300 l\u2019uomo?", "dov ' è l ' uomo ?"),
        ("¿Qué año?", "¿ qué año ?"),
        ("\ufeffStra\u00adße\u00a0groß\u200bist", "straße groß ist"),
        ("Где КОШКА?", "где кошка ?"),
        ("ছবিতে কি আছে?", "ছবিতে কি আছে ?"),
        ("यह क्या है।", "यह क्या है ।"),
        ("می\u200cخورد؟", "می\u200cخورد ؟"),
        ("개가 있습니까?", "개가 있습니까 ?"),
        ("T恤是红色。", "t 恤 是 红 色 。"),
        ("q\u0323\u0307x 👍🏽", "q\u0323\u0307x 👍🏽"),
        ("?", "?"),
        (" \t\r\n", ""),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


@given(st.text(st.characters(codec="ascii")) | st.text("aB1 -'?"))
def test_the_ascii_shortcuts_agree_with_the_general_path(text):
    assert tokenize(text + " è") == [*tokenize(text), "è"]
    assert tokenize(text + "? è") == [*tokenize(text + "?"), "è"]


@given(st.text("aeEèÈé한ñ' ?"))
def test_composed_and_decomposed_text_give_the_same_tokens(text):
    assert tokenize(unicodedata.normalize("NFD", text)) == tokenize(text)


def test_is_word():
    assert all(map(is_word, ["dog", "è", "2", "t-shirt", "কি", "红"]))
    assert not any(map(is_word, ["?", "'", "-", "_", "。", "👍🏽", ""]))


def test_clean_label():
    assert clean_label("  Tennis \t BALL\r") == "tennis ball"
    assert clean_label("CAFFE\u0300\u00a0Nero ") == "caffè nero"
