"""A region's promises, for any lessons and whatever the fleet's head has learned."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fog_service.cameras.region import Region
from fog_service.classifier.answers import Classifier
from fog_service.classifier.judge import Judge, Knowledge
from fog_service.classifier.region_model import RegionModel
from fog_service.pictures import WHOLE, Origin, Picture
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Calibration, Head, HeadClass
from fogsieve.numerics.arrays import unit
from fogsieve.steadiness import LONGEST_ABSENCE_SECONDS, Steadiness

SIZE, GATE, NAMES = 256, Origin("door", "gate"), ("open", "shut", "ajar")
SEEDS = st.integers(0, 2**32)


class World:
    """One scene, in which a class or the light moves a picture by about 0.3 each."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.scene, self.looks = self.direction(), {name: self.direction() for name in NAMES}

    def direction(self):
        return unit(self.rng.normal(size=(1, SIZE)).astype("f"))[0]

    def picture(self, label):
        vector = self.scene + 0.45 * self.looks[label] + 0.3 * self.direction()
        return Picture("", label=label, origin=GATE, space="space", vector=vector)

    def near(self, picture):
        return replace(picture, vector=picture.vector + 0.15 * self.direction())

    def stranger(self):
        return replace(self.picture("open"), vector=self.direction())

    def head(self, **rows):
        """One that is sure of every picture. By default its classes lie anywhere."""
        rows = rows or {name: self.direction() for name in (*NAMES, "cat")}
        classes = tuple(HeadClass(n, name, (name,), 9) for n, name in enumerate(rows))
        weight, zeros = np.stack(list(rows.values())), np.zeros(len(rows), "f")
        tensors = {"weight": 99 * weight, "bias": zeros, "prototypes": weight, "reach": zeros}
        space = FeatureSpace("any", "space", SIZE)
        return Classifier(Head(1, space, classes, tensors, calibration=Calibration()))


def answers(pictures, lessons, names=None, head=None):
    known = Knowledge(names, RegionModel(lessons) if lessons else None)
    return [each.answer for each in Judge(head, "space", {GATE: known}).answer(pictures)]


def labels(*question, **more):
    return [answer.label for answer in answers(*question, **more)]


@given(
    SEEDS, st.lists(st.sampled_from(NAMES), min_size=1, max_size=40), st.booleans(), st.booleans()
)
def test_a_region_answers_its_lessons_and_their_like(seed, taught, is_listed, has_head):
    world = World(seed)
    # Labels that have nothing to do with the pictures are the hardest to keep.
    lessons = [replace(world.picture(world.rng.choice(NAMES)), label=name) for name in taught]
    pictures, head = [*lessons, *map(world.near, lessons)], world.head() if has_head else None
    assert labels(pictures, lessons, NAMES if is_listed else None, head) == 2 * taught


@given(SEEDS, st.lists(st.sampled_from(NAMES), max_size=10))
def test_with_every_listed_class_taught_no_head_changes_an_answer(seed, more):
    world = World(seed)
    lessons = [world.picture(name) for name in (*NAMES, *more)]
    pictures = [*map(world.picture, NAMES), world.stranger()]
    alone = answers(pictures, lessons, NAMES)
    assert [answer.label for answer in alone] == [*NAMES, None]
    with_head = answers(pictures, lessons, NAMES, world.head())
    assert [answer._replace(head=None, learned=0) for answer in with_head] == alone


@given(SEEDS)
def test_with_no_list_the_head_is_asked_only_about_what_is_unlike_the_lessons(seed):
    world = World(seed)
    lessons, stranger = [world.picture("open"), world.picture("shut")], world.stranger()
    head = world.head(cat=world.scene, owl=stranger.vector)
    pictures = [world.picture("open"), world.picture("shut"), stranger]
    assert labels(pictures, lessons, head=head) == ["open", "shut", "owl"]


@given(SEEDS, st.sets(st.sampled_from(NAMES), max_size=2))
def test_the_fleet_supplies_the_classes_that_a_region_lacks(seed, taught):
    world = World(seed)
    lessons, head = [world.picture(name) for name in sorted(taught)], world.head(**world.looks)
    assert labels([*map(world.picture, NAMES)], lessons, NAMES, head) == [*NAMES]


@given(SEEDS, st.sampled_from([None, NAMES]))
def test_one_lesson_does_not_hide_a_small_thing_that_the_fleet_knows(seed, names):
    world = World(seed)
    lesson, speck = world.picture("shut"), world.direction()
    walker = replace(lesson, vector=lesson.vector + 0.3 * speck)
    head = world.head(shut=0.1 * world.scene, open=speck - speck @ lesson.vector * lesson.vector)
    assert labels([walker, lesson], [lesson], names, head) == ["open", "shut"]
    assert answers([walker], [lesson], names)[0].confidence < 0.97


@given(SEEDS, st.sets(st.sampled_from(NAMES)), st.sampled_from([None, NAMES]))
def test_a_blank_frame_is_unknown_unless_the_region_was_taught_one(seed, taught, names):
    world = World(seed)
    lessons, head = [world.picture(name) for name in sorted(taught)], world.head()
    vector = world.scene + 0.9 * world.direction()
    dark = Picture("", origin=GATE, space="space", vector=vector, blank=True)
    assert answers([dark], lessons, names, head)[0].unknown
    lesson = replace(world.stranger(), label="ajar", blank=True)
    assert labels([dark], [*lessons, lesson], names, head) == ["ajar"]


@given(SEEDS)
def test_a_doubt_keeps_the_state_against_noise_and_against_nothing_else(seed):
    world = World(seed)
    opened, shut = world.picture("open"), world.picture("shut")
    judge = Judge(None, "space", {GATE: Knowledge(None, RegionModel([opened, shut]))})

    def between(share):
        vectors = unit(np.stack([opened.vector, shut.vector]))
        return replace(opened, vector=np.array([1 - share, share], "f") @ vectors)

    def after(first, then):
        region = Region(GATE, WHOLE)
        region.settle(*judge.answer([first]))
        return region.state.label, judge.answer([then], [region.leaning(then)])[0].answer.label

    assert after(between(0.48), between(0.52)) == ("open", "open")
    assert after(opened, between(0.52)) == ("open", "shut")


@given(st.none() | st.floats(0, 20), st.lists(st.sampled_from(["a", "b", None]), min_size=250))
def test_no_run_of_other_answers_leaves_the_state_standing_past_the_hold(hold, looks):
    steadiness = Steadiness(hold)
    steadiness.same(0)
    ended = next(n / 10 for n, label in enumerate(looks) if steadiness.different(label, n / 10))
    if hold is None:
        assert ended <= LONGEST_ABSENCE_SECONDS
    else:
        assert hold - 0.01 <= ended <= hold + 0.1
