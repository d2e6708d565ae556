import pytest

from edge_clad import Station
from tests.drawn import TINY, photos, save, save_all, unseen


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_photos_that_do_not_belong_are_named_and_left_out(tmp_path, preset):
    save_all(tmp_path / "gear", photos(0, 20))
    strays = [save(tmp_path / "gear/dark.png", unseen(0) // 8), save(tmp_path / "gear/other.png", unseen(1))]
    settings = TINY | {"blocks": [[3, 4], [5, 6]]}
    lesson = Station.open().learn("gear", tmp_path / "gear", preset=preset, settings=settings)
    assert (lesson.left_out, lesson.photos_used) == (tuple(map(str, strays)), 20)


def test_a_second_look_in_the_batch_is_no_outlier(tiny):
    assert tiny.learn("both", photos(0, 14) + photos(1, 4)).left_out == ()
