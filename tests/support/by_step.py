"""The rule for resuming by step, over a plain list. docs/reference/own-loop.md has it in words."""

import collections


class Model:
    """One start. A point is (key, step, value), and `earlier` is the run so far in time order."""

    def __init__(self, earlier, open_keys=frozenset()):
        self.open_keys = open_keys
        #: Each point with whose it is: "earlier", "removed" or "own".
        self.rows = [[point, "earlier"] for point in earlier]
        counts = collections.Counter(key for key, _, _ in earlier)
        self.frequent = {k for k, n in counts.items() if n > 1 and 2 * n > max(counts.values())}
        self.seen = set()
        steps = {key: [step for step, _ in curve] for key, curve in curves_of(earlier).items()}
        rising = {key for key in self.frequent if steps[key] == sorted(set(steps[key]))}
        self.marking = {key for key in rising if not key.startswith(("val", "test"))}
        self.open_curves = {key for key in open_keys if any(steps.get(key, ()))}

    def points(self):
        return [point for point, whose in self.rows if whose != "removed"]

    def write(self, key, step, value):
        new = [(key, step, value), "own"]
        earlier = [n for n, (p, whose) in enumerate(self.rows) if (p[0], whose) == (key, "earlier")]
        if step == 0 and earlier:
            is_replaced = self.rows[earlier[0]][0][1] == 0
            self.rows[earlier[0] : earlier[0] + is_replaced] = [new]
            return
        for number in earlier:
            if self.rows[number][0][1] >= step:
                self.rows[number][1] = "removed"
        self.rows.append(new)
        if step > 0 and key in self.frequent - self.seen:
            self.seen.add(key)
            if self.seen == self.frequent:
                self.remove_the_tail()

    def remove_the_tail(self):
        replaced = {point[0] for point, whose in self.rows if whose == "removed"}
        if self.open_curves and not self.open_keys & replaced:
            return
        place = len(self.rows)
        for number, (point, whose) in reversed(list(enumerate(self.rows))):
            if point[0] in self.frequent and whose == "earlier":
                break
            if point[0] in self.marking and whose == "removed":
                place = number
        for row in self.rows[place:]:
            if row[1] == "earlier" and row[0][0] not in self.open_keys:
                row[1] = "removed"


def curves_of(points):
    curves = collections.defaultdict(list)
    for key, step, value in points:
        curves[key].append((step, value))
    return dict(curves)
