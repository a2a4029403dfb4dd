"""The ledger's rules in plain Python: a list of every row, searched from end to end."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass
class Row:
    key: object  # the user's, or else the readings
    readings: tuple
    term: float
    waiting: bool
    tick: int
    time: int | None


class KeyedLedger:
    """`next_term(term, readings)` moves a derived term on by one row."""

    def __init__(self, next_term, first_term, capacity, most_overtaken):
        self.next_term, self.first_term = next_term, first_term
        self.capacity, self.most_overtaken = capacity, most_overtaken
        self.rows = []
        self.newest_labelled = -1
        self.unplaced = 0

    def waiting(self):
        return [n for n, row in enumerate(self.rows) if row.waiting]

    def overtaken(self):
        return [n for n in self.waiting() if n < self.newest_labelled]

    def add(self, key, readings, waiting):
        term = self.next_term(self.rows[-1].term if self.rows else self.first_term, readings)
        self.rows.append(
            Row(key, readings, term, waiting, self.next_tick(key), key if is_dated(key) else None)
        )
        for row in self.rows[: -self.capacity]:
            row.waiting = False
            row.key = ()
        self.unplaced = 0
        return len(self.rows) - 1

    def next_tick(self, key):
        return len(self.rows)

    def settle(self, number, certain=True):
        if certain:
            self.rows[number].waiting = False
            self.allow_overtaken(2 * (self.newest_labelled - number))
        self.newest_labelled = max(self.newest_labelled, number)
        self.unplaced = 0
        for oldest in self.overtaken()[: -self.most_overtaken]:
            self.rows[oldest].waiting = False

    def allow_overtaken(self, most):
        self.most_overtaken = min(max(self.most_overtaken, most), self.capacity)

    def only_learning(self, end):
        return self.newest_labelled >= end - 1 or self.unplaced >= 50

    def find(self, key):
        recent = len(self.rows) - 32
        known = [n for n, row in enumerate(self.rows) if row.waiting or n >= recent]
        return max((n for n in known if self.rows[n].key == key), default=None)

    def predict_one(self, key, readings, asked):
        if key is not None and self.find(key) is None:
            self.add(key, readings, waiting=True)

    def predict_many(self, rows, asked):
        for key, readings in rows:
            self.predict_one(key, readings, asked)

    def learn_one(self, key, readings, usable):
        """Returns the number of the label's row, or None."""
        number = self.place(key, readings, usable)
        if number is None:
            self.unplaced += 1
            if usable and len(self.overtaken()) >= self.most_overtaken:
                self.allow_overtaken(2 * self.most_overtaken)
        elif number == len(self.rows):
            self.settle(self.add(key, readings, waiting=False))
        elif usable:
            self.settle(number, certain=self.rows[number].waiting and self.rows[number].key == key)
        return number

    def place(self, key, readings, usable):
        """A row's number, which for a new one is the next; or None."""
        if key is None or self.find(key) is not None:
            return self.find(key)
        keys = [row.key for row in self.rows[-8:] if not isinstance(row.key, tuple)]
        rising = len(keys) == 8 and all(first < second for first, second in pairwise(keys))
        if rising and self.unplaced < 50:
            return len(self.rows) if key > keys[-1] else None
        return len(self.rows) if self.only_learning(len(self.rows)) else None


class UnkeyedLedger(KeyedLedger):
    """Each row's key is its readings. `scale` turns those into standard deviations."""

    def __init__(self, *arguments, scale):
        super().__init__(*arguments)
        self.scale = scale
        self.asked = set()
        self.last_repeated = None
        self.chance = 0.0
        self.suspect = None
        self.last_labelled = -1
        self.rows_at_label = 0
        self.delay = 0
        self.mismatch = {}
        self.least_mismatch = 0.0
        self.in_step = 0
        self.first_provisional = None
        self.style = "unknown"

    def equal(self, key):
        return [n for n in self.waiting() if self.rows[n].key == key]

    def distance(self, readings, number):
        return np.mean(((np.array(readings) - self.rows[number].readings) * self.scale) ** 2)

    def end(self):
        return len(self.rows) if self.first_provisional is None else self.first_provisional

    def withdraw(self):
        del self.rows[self.end() :]
        self.first_provisional = None

    def may_repeat_newest(self, asked):
        no_label_since = self.rows_at_label != len(self.rows)
        return no_label_since and (self.chance < 0.05 or asked not in self.asked)

    def repeated(self, key, asked):
        equal = max(self.equal(key), default=None)
        if self.last_repeated is not None and equal == self.last_repeated + 1:
            return equal
        if equal == len(self.rows) - 1:
            return equal if self.may_repeat_newest(asked) else None
        due = equal is not None and (equal > self.newest_labelled or self.delay > 0)
        return equal if due and self.chance < 0.05 else None

    def note_question(self, key, repeated):
        self.last_repeated = repeated
        equal = self.equal(key)
        is_newest = len(self.rows) - 1 in equal
        again = is_newest and self.rows_at_label != len(self.rows)
        if self.suspect is not None or not again:
            rate = max(0.02, 1 / (len(self.rows) + 1))
            self.chance += rate * ((self.suspect is not None) - self.chance)
        standing_still = again and len(self.rows) > 1 and self.rows[-2].key == key
        self.suspect = key if standing_still or (equal and not is_newest) else None

    def note_asked(self, asked, repeated):
        self.asked = {asked} if repeated is None else self.asked | {asked}

    def predict_one(self, key, readings, asked):
        if self.style == "singly" or self.first_provisional in self.equal(key):
            self.withdraw()
        self.first_provisional = None
        self.style = "singly"
        repeated = self.repeated(key, asked)
        self.note_question(key, repeated)
        self.note_asked(asked, repeated)
        if repeated is None:
            self.add(key, readings, waiting=True)

    def predict_many(self, rows, asked):
        keys = [key for key, _ in rows]
        first = (
            self.repeated(keys[0], asked) if len(rows) == 1 else self.repeated_table(keys, asked)
        )
        if self.style != "singly":
            if len(rows) == 1:
                self.note_question(keys[0], first)
            self.note_asked(asked, first)
        new = rows if first is None else rows[len(self.rows) - first :]
        if new and self.begin_table(len(new)):
            self.add_table(new)

    def begin_table(self, n_rows):
        room = self.capacity // 4
        if self.style == "singly" and n_rows > room:
            return False
        if len(self.rows) - self.end() > room:
            self.style = "unknown"
        if self.style != "in tables":
            self.first_provisional = self.end()
        return True

    def add_table(self, new):
        for key, readings in new:
            self.add(key, readings, waiting=True)

    def repeated_table(self, keys, asked):
        if keys[0] == keys[1] and not self.may_repeat_newest(asked):
            return None
        firsts = [len(self.rows) - len(keys), *self.equal(keys[0])[-1:] * (self.chance < 0.05)]
        for first in firsts:
            overlap = list(zip(self.rows[first:], keys, strict=False)) if first >= 0 else []
            if len(overlap) >= 2 and all(row.waiting and row.key == key for row, key in overlap):
                return first
        return None

    def learn_one(self, key, readings, usable):
        number = super().learn_one(key, readings, usable)
        if number is not None:
            if self.first_provisional is not None and number >= self.first_provisional:
                self.first_provisional = None
                self.style = "in tables"
            self.last_labelled = number
            if usable and self.rows_at_label != self.end():
                self.delay = self.end() - 1 - number
        self.rows_at_label = self.end()
        self.suspect = None if self.suspect == key else self.suspect
        return number

    def place(self, key, readings, usable):
        end = self.end()
        if equal := self.equal(key):
            together = self.rows_at_label == end
            expected = self.last_labelled + 1 if together else end - 1 - self.delay
            nearest = min(equal, key=lambda n: (n >= end, abs(n - expected), n))
            return self.first_forecast(readings, nearest) if usable else nearest
        number = self.alike(readings) if usable and end - 1 in self.waiting() else None
        if number is None:
            number = self.claim(readings)
        if number is None and (self.style == "unknown" or self.only_learning(end)):
            self.withdraw()
        return end if number is None and self.only_learning(end) else number

    def claim(self, readings):
        apart = {n: self.distance(readings, n) for n in self.waiting() if n >= self.end()}
        same = [n for n in apart if apart[n] <= 1e-4]
        return same[0] if same else self.end() if apart.get(self.end(), np.inf) <= 0.25 else None

    def first_forecast(self, readings, equal):
        if equal != self.end() - 1 or self.chance >= 0.05 or equal - 1 not in self.waiting():
            return equal
        older = self.alike(readings, but=equal)
        if older is None or older >= self.rows_at_label - 1 or self.in_step < 5:
            return equal
        self.rows[equal].waiting = False
        return older

    def alike(self, readings, but=None):
        end, before, jump = self.end(), dict(self.mismatch), 2 * self.least_mismatch
        scores = {}
        for number in range(min(self.waiting(), default=end), end):
            delay = end - 1 - number
            after_last_row = before.get(self.rows_at_label - number, jump)
            score = max(min(before.get(delay, jump), after_last_row, jump), self.least_mismatch)
            if self.rows[number].waiting and number != but:
                penalty = 1.5 if number <= self.newest_labelled else 1
                score += 0.1 * (min(self.distance(readings, number), 4) * penalty - score)
                scores[number] = score
            self.mismatch[delay] = score
        if not scores:
            return None
        best = min(scores, key=scores.get)
        self.least_mismatch = scores[best]
        apart = self.distance(readings, best)
        alike = scores[best] <= 0.25 and apart <= max(0.25, 10 * jump * (self.in_step >= 5))
        self.in_step = self.in_step + 1 if alike else 0
        return best if alike or apart <= 1e-4 else None


class DatedLedger(UnkeyedLedger):
    """A dated row's key is its time, here in whole steps. An undated row's is its readings."""

    def next_tick(self, key):
        if not self.rows:
            return 0
        last = self.rows[-1]
        return last.tick + (
            max(key - last.time, 1) if is_dated(key) and last.time is not None else 1
        )

    def predict_one(self, key, readings, asked):
        if not is_dated(key):
            return super().predict_one(key, readings, asked)
        goes_back = self.rows and is_dated(self.rows[-1].key) and key <= self.rows[-1].key
        if self.style == "singly" or goes_back or self.first_provisional in self.equal(key):
            self.withdraw()
        self.first_provisional = None
        self.style = "singly"
        return self.add_table([(key, readings)])

    def predict_many(self, rows, asked):
        if not is_dated(rows[0][0]):
            super().predict_many(rows, asked)
        elif self.begin_table(len(rows)):
            self.add_table(rows)

    def add_table(self, new):
        for key, readings in new:
            newest = self.rows[-1] if self.rows else None
            is_over = newest and newest.key == key and not newest.waiting
            if (
                not is_dated(key)
                or self.find(key) is None
                or (is_over and newest.readings != readings)
            ):
                self.add(key, readings, waiting=True)

    def place(self, key, readings, usable):
        if is_dated(key) and self.find(key) is not None:
            return self.find(key)
        undated_row_waits = self.rows and self.rows[-1].waiting and not is_dated(self.rows[-1].key)
        if not is_dated(key) or undated_row_waits:
            return super().place(key, readings, usable)
        self.withdraw()
        return KeyedLedger.place(self, key, readings, usable)


def is_dated(key):
    return not isinstance(key, tuple)
