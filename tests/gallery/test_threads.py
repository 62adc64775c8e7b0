"""Each overlap is forced: one thread is held inside a step while another changes the gallery."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qface_torch import Gallery
from qface_torch.gallery import archive, state
from qface_torch.matching.index import Index
from qface_torch.recognition import Pipeline
from qface_torch.store import storage
from qface_torch.store.records import Records

WAIT = 60


@pytest.fixture
def hold(monkeypatch):
    """Run ``job`` in a thread that stops at its first call of ``owner.name``, until released."""
    pool, release = ThreadPoolExecutor(1), threading.Event()

    def start(owner, name, job):
        original, arrived = getattr(owner, name), threading.Event()

        def held(*arguments, **options):
            if not arrived.is_set():
                arrived.set()
                assert release.wait(WAIT)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, held)
        future = pool.submit(job)
        assert arrived.wait(WAIT)
        return lambda: (release.set(), future.result(WAIT))[1]

    yield start
    release.set()
    pool.shutdown()


def best(gallery, orl, people):
    return [found[0].best_match for found in gallery.identify_many(orl[list(people), 6])]


def test_a_long_question_keeps_the_people_that_it_began_with(orl, gallery_of):
    gallery = gallery_of(range(1, 8))
    answers = gallery.identify_many([orl[1 + n % 7, 5 + n % 5] for n in range(70)])
    first = next(answers)
    gallery.enroll("a", orl[0, :5])
    gallery.fit()
    names = [found[0].best_match for found in (first, *answers)]
    assert names == [f"p{1 + n % 7:02}" for n in range(70)]
    assert best(gallery, orl, [0]) == ["a"]


@pytest.mark.parametrize(
    ("owner", "step"), [(Pipeline, "encode"), (Index, "calibrate"), (state, "calibrate")]
)
def test_changes_do_not_reach_a_question_in_flight(owner, step, orl, gallery_of, hold):
    gallery = gallery_of(range(1, 6))
    finish = hold(owner, step, lambda: best(gallery, orl, range(1, 6)))
    gallery.enroll("a", orl[0, :5])
    gallery.remove("p05")
    gallery.rename("p02", "z")
    assert best(gallery, orl, range(5)) == ["a", "p01", "z", "p03", "p04"]
    assert finish() == [f"p{n:02}" for n in range(1, 6)]
    assert best(gallery, orl, range(5)) == ["a", "p01", "z", "p03", "p04"]


def test_two_enrolments_that_overlap_both_take_effect(orl, gallery_of, hold):
    gallery = gallery_of([2])
    finish = hold(Pipeline, "encode", lambda: gallery.enroll("slow", orl[0, :5]))
    gallery.enroll("quick", orl[1, :5])
    finish()
    assert best(gallery, orl, range(3)) == ["slow", "quick", "p02"]


@pytest.mark.parametrize(("owner", "step"), [(archive, "pack"), (storage, "write")])
def test_a_save_holds_one_state_whatever_is_enrolled_meanwhile(
    owner, step, orl, gallery_of, hold, tmp_path
):
    gallery, file = gallery_of(range(1, 6)), tmp_path / "a.qface"
    finish = hold(owner, step, lambda: gallery.save(file))
    gallery.enroll("a", orl[0, :5])
    gallery.fit()
    finish()
    assert best(Gallery.load(file), orl, range(1, 6)) == [f"p{n:02}" for n in range(1, 6)]
    gallery.save(file)
    assert best(Gallery.load(file), orl, range(2)) == ["a", "p01"]


def test_a_second_writer_waits_for_the_first_and_keeps_its_work(orl, gallery_of, hold, tmp_path):
    gallery_of([0]).save(file := tmp_path / "a.qface")

    def add(name, person):
        with Gallery.editing(file) as gallery:
            gallery.enroll(name, orl[person, :2])

    finish = hold(storage, "write", lambda: add("first", 1))
    second = threading.Thread(target=add, args=("second", 2))
    second.start()
    second.join(0.5)
    assert second.is_alive()
    finish()
    second.join(WAIT)
    assert Gallery.load(file).people == ["first", "p00", "second"]


@pytest.mark.parametrize(
    "change", [lambda g, orl: g.enroll("quick", orl[1, 0]), lambda g, _: g.rename("p02", "quick")]
)
def test_no_change_slips_in_while_an_enrolment_is_being_recorded(change, orl, gallery_of, hold):
    gallery = gallery_of([2], photos=1)
    finish = hold(Records, "adding", lambda: gallery.enroll("slow", orl[0, 0]))
    other = threading.Thread(target=change, args=(gallery, orl))
    other.start()
    other.join(0.3)
    finish()
    other.join(WAIT)
    assert {"slow", "quick"} <= set(gallery.people)
