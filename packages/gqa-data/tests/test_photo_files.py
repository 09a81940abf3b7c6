import numpy as np
import pytest
from gqa_data import DataError, read_photo
from PIL import Image


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "rgb"),
    [
        ("L", 90, "jpg", (90, 90, 90)),
        ("CMYK", (0, 255, 255, 0), "jpg", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "png", (255, 255, 255)),
        ("I;16", 0x8000, "png", (128, 128, 128)),
    ],
)
@pytest.mark.parametrize("upright", [False, True])
def test_every_mode_becomes_rgb(tmp_path, mode, colour, suffix, rgb, upright):
    path = tmp_path / f"una città.{suffix}"
    Image.new(mode, (6, 4), colour).save(path)
    photo = read_photo(path, upright=upright)
    assert photo.dtype == np.uint8
    np.testing.assert_allclose(photo, np.broadcast_to(rgb, (4, 6, 3)), atol=2)


def test_exif_rotation_is_applied_only_on_request(tmp_path):
    image = Image.new("RGB", (32, 16))
    image.paste("white", (0, 0, 16, 16))
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown a quarter turn clockwise, so the left half goes to the top.
    image.save(tmp_path / "a.jpg", exif=exif)
    assert read_photo(tmp_path / "a.jpg", upright=False).shape == (16, 32, 3)
    turned = read_photo(tmp_path / "a.jpg", upright=True)
    assert turned.shape == (32, 16, 3)
    assert turned[:16].min() > 240 > 15 > turned[16:].max()


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_huge_photo_is_refused_by_its_header(tmp_path, side):
    path = tmp_path / "a.jpg"
    Image.new("L", (8, 8)).save(path)
    content = path.read_bytes()
    size = content.index(b"\xff\xc0") + 5
    path.write_bytes(content[:size] + side.to_bytes(2) * 2 + content[size + 4 :])
    with pytest.raises(DataError, match="over the limit of 80,000,000 pixels"):
        read_photo(path, upright=True)


def test_a_bad_photo_is_named(tmp_path):
    path = tmp_path / "a.jpg"
    with pytest.raises(DataError, match="no such file"):
        read_photo(path, upright=False)
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(DataError, match="damaged photo"):
        read_photo(path, upright=False)
    path.write_text("{}")
    with pytest.raises(DataError, match="not a photo"):
        read_photo(path, upright=False)
