from speckdet.words import counted


def test_numbers_agree_with_their_nouns():
    said = [counted(*pair) for pair in [(0, "box"), (1, "class"), (2, "class"), (1200, "image")]]
    assert said == ["0 boxes", "1 class", "2 classes", "1,200 images"]
