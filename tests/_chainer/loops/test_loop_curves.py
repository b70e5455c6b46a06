"""What `chainer-tb run` records of a loop: each script's own numbers, and nothing else."""

import pytest

from tests.support.events import scalars
from tests.support.loops import check, sources_page

SCRIPTS = {
    "a classifier, and update with a loss function": """
model = L.Classifier(L.Linear(6, 2))
opt = chainer.optimizers.SGD(0.5).setup(model)
for step in 1, 2, 3:
    opt.update(model, X, T)
    note("train/loss", step, model.loss), note("train/accuracy", step, model.accuracy)
    note("lr", step, opt.lr)
    opt.lr /= 2
    model(X[:7], T[:7])
    note("eval/loss", step, model.loss), note("eval/accuracy", step, model.accuracy)
""",
    "accuracies of arrays, of a softmax and after the update": """
net, opt = make()
for step in 1, 2, 3:
    y = net(X)
    note("train/accuracy", step, F.accuracy(F.softmax(y), T))
    loss = -F.mean(F.select_item(F.log_softmax(y), T))
    net.cleargrads(), loss.backward(), loss.unchain_backward(), opt.update()
    note("train/loss", step, loss), note("train/accuracy2", step, F.accuracy(y.array, 1 - T))
""",
    "an accuracy of two heads together": """
net, opt = make()
for step in 1, 2, 3:
    first, second = net(X), net(2 * X)
    note("train/accuracy", step, F.accuracy((first + second) / 2, T))
    loss = F.softmax_cross_entropy(first, T) + F.softmax_cross_entropy(second, T)
    opt.update(lambda: loss), note("train/loss", step, loss)
""",
    "an accuracy over an update's time steps, and one over an epoch's outputs": """
net, opt = make()
kept = []
for step in 1, 2, 3, 4:
    outputs = [net(x) for x in (X[:60], X[60:])]
    loss = sum(map(F.softmax_cross_entropy, outputs, (T[:60], T[60:])))
    opt.update(lambda: loss), note("train/loss", step, loss)
    note("train/accuracy", step, F.accuracy(F.concat(outputs, 0), T))
    kept += outputs
F.accuracy(F.vstack(kept), np.tile(T, 4))
note("eval/accuracy", 4, F.accuracy(F.concat([net(X[:9]), net(X[9:])], 0), T))
""",
    "copies of the training outputs are no evaluation": """
net, opt = make()
for step in 1, 2, 3:
    y = net(X)
    F.accuracy(F.softmax(y).array, T)
    loss = F.softmax_cross_entropy(y, T)
    opt.update(lambda: loss), note("train/loss", step, loss)
    F.accuracy(y.array.copy(), T), F.mean_absolute_error(10 * y.array, X[:, :2])
    note("eval/accuracy", step, F.accuracy(net(X).array.copy(), T))
""",
    "a forward pass for validation before the training loss": """
net, opt = make()
for step in 1, 2, 3:
    y, other = net(X[:60]), net(X[60:]).array
    loss = F.softmax_cross_entropy(y, T[:60])
    note("eval/loss", step - 1, F.softmax_cross_entropy(other, T[60:]))
    opt.update(lambda: loss), note("train/loss", step, loss)
""",
    "accumulation": """
net, opt = make()
for step in 1, 2, 3:
    net.cleargrads()
    losses, right = [], 0
    for part in slice(0, 30), slice(30, 40):
        y = net(X[part])
        losses.append(F.softmax_cross_entropy(y, T[part]))
        losses[-1].backward()
        right += F.accuracy(y, T[part]).array * len(y.array)
    opt.update()
    note("train/loss", step, sum(losses) / 2), note("train/accuracy", step, right / 40)
""",
    "backward passes that no update uses": """
net, opt = make()
for step in 1, 2, 3:
    x = chainer.Variable(X)
    F.softmax_cross_entropy(net(x), T).backward()
    chainer.grad([F.mean_squared_error(net(x), X[:, :2])], [x])
    for parameter in net.params():
        parameter.grad = None
    loss = F.softmax_cross_entropy(net(X + 0.1 * np.sign(x.grad)), T)
    loss.backward(), opt.update(), net.zerograds() if step > 1 else net.cleargrads()
    note("train/loss", step, loss)
""",
    "evaluations in uneven batches, summed as Variables, and a test": """
def evaluate(name, step, start):
    loss = right = 0
    for part in slice(start, start + 15), slice(start + 15, start + 20):
        loss += F.softmax_cross_entropy(net(X[part]), T[part]) * len(T[part])
        right += F.accuracy(net(X[part]), T[part]) * len(T[part])
    note(name + "/loss", step, loss / 20), note(name + "/accuracy", step, right / 20)
    return loss, right
net, opt = make()
for step in range(40):
    if step:
        update(net, opt, step)
    kept = evaluate("eval", step, 80)
with chainer.no_backprop_mode(), chainer.using_config("train", False):
    evaluate("eval2", 39, 100)
""",
    "two evaluations on one line, one of them recursive": """
net, opt = make()
def deep(depth):
    return deep(depth - 1) if depth else score(net, slice(100, 120))
for step in range(1, 30):
    update(net, opt, step)
    note("eval/loss", step, sum(score(net) for _ in "a")), note("eval2/loss", step, deep(step))
""",
    "truncated backpropagation, with steps left over": """
rnn = chainer.Sequential(L.LSTM(6, 4), L.Linear(4, 2))
model = L.Classifier(rnn)
opt, step = chainer.optimizers.SGD().setup(model), 0
for epoch in range(2):
    loss = right = 0
    for time in range(8):
        loss += model(X[time::20], T[time::20])
        right += model.accuracy.array
        if time % 3 == 2:
            model.cleargrads(), loss.backward(), loss.unchain_backward(), opt.update()
            step += 1
            note("train/loss", step, loss), note("train/accuracy", step, right / 3)
            loss = right = 0
    other = model.copy()
    other.predictor[0].reset_state()
    other.compute_accuracy = False
    note("eval/loss", step, sum(other(X[t::30], T[t::30]).array for t in range(5)) / 5)
""",
    "a loss of several terms, from one function": """
net = chainer.Sequential(L.Linear(6, 2), L.Linear(2, 6))
opt = chainer.optimizers.Adam().setup(net)
def loss_of(x):
    mean = net[0](x)
    penalty = F.gaussian_kl_divergence(mean, mean * 0)
    return (F.bernoulli_nll(x, net[1](mean)) + 0.1 * penalty) / len(x)
for step in range(3):
    if step:
        loss = loss_of(X[:80])
        opt.update(lambda: loss)
        note("train/loss", step, loss)
    note("eval/loss", step, sum(loss_of(x).array * len(x) for x in (X[:30], X[30:40])) / 40)
""",
    "a loss of the script's own, and a mean of one for each example": """
net, opt = make()
loss_of = lambda x: F.sum(net(x) ** 2) / len(x)
for step in 1, 2, 3:
    loss = loss_of(X)
    opt.update(lambda: loss)
    note("train/loss", step, loss), note("eval/loss", step, loss_of(X[:5]))
    note("eval2/loss", step, F.mean(F.squared_error(net(X), X[:, :2])))
    F.sum(net(X)), F.r2_score(net(X), X[:, :2]), F.squared_error(net(X), X[:, :2])
""",
    "a running total is not the loss of a short sequence": """
net, opt = make()
for step in 1, 2, 3:
    first = score(net)
    loss = 0 + first if step == 1 else first + score(net) if step == 2 else first / 4
    opt.update(lambda: loss), note("train/loss", step, loss)
    parts = [score(net, slice(start, start + 5)) for start in (0, 5)]
    sum(parts), parts[0] + parts[1], parts[0] * 5
    note("eval/loss", step, sum(each.array for each in parts) / 2)
""",
    "one line for both phases": """
net, opt = make()
for step in 1, 2, 3:
    for name, part in ("train", slice(80)), ("eval", slice(80, 120)):
        loss = score(net, part)
        note(name + "/loss", step, loss)
        if name == "train":
            opt.update(lambda: loss)
""",
    "a batch that is skipped, and a second loss of the same outputs": """
net, opt = make()
step = 0
for number in range(6):
    y = net(X)
    loss, _ = F.softmax_cross_entropy(y, T), F.mean_squared_error(y, X[:, :2]) if number != 2 else 0
    if number != 2:
        opt.update(lambda: loss)
        step += 1
        note("train/loss", step, loss)
""",
    "a new optimizer, and a new wrapper, for each epoch": """
net, _ = make()
for step in range(1, 5):
    model = L.Classifier(net)
    model.compute_accuracy = False
    chainer.optimizers.AdaDelta().setup(model).update(model, X, T)
    note("train/loss", step, model.loss)
""",
    "optimizers of the script's own": """
class Twice(chainer.optimizers.SGD):
    def update(self):
        super().update()
class Plain(chainer.Optimizer):
    def update(self):
        for parameter in self.target.params():
            parameter.array -= parameter.grad
net = L.Linear(6, 2)
for step, kind in enumerate([Twice, Twice, Plain, Plain], 1):
    update(net, kind().setup(net), step)
""",
    "Adam's rate, with warnings as errors and a first step that is put off": """
import warnings
class Late(chainer.optimizers.Adam):
    def update(self):
        if step > 1:
            super().update()
net = L.Linear(6, 2)
opt = Late().setup(net)
warnings.filterwarnings("error", "Adam")
for step in 1, 2, 3:
    update(net, opt, step)
    if step > 1:
        note("lr", step, 0.001 * (1 - 0.999**opt.t) ** 0.5 / (1 - 0.9**opt.t))
""",
    "a replica whose gradients are added": """
net = L.Linear(6, 2)
opt = chainer.optimizers.SGD().setup(net)
for step in 1, 2, 3:
    other = copy.deepcopy(net)
    losses = score(net, slice(40)), score(other, slice(40, 80))
    net.cleargrads(), other.cleargrads(), [loss.backward() for loss in losses]
    net.addgrads(other), opt.update()
    note("train/loss", step, sum(losses) / 2)
""",
    "a GAN whose critic steps more often, with a gradient penalty": """
def main():
    class Models:
        gen, critic = L.Linear(2, 6), L.Linear(6, 1)
    models = Models()
    models.gen, models.critic = Models.gen, Models.critic
    train(models, *(chainer.optimizers.Adam().setup(e) for e in (models.gen, models.critic)))
def train(models, first, second):
    for step in range(1, 7):
        fake, real = models.gen(np.random.rand(8, 2).astype("f")), chainer.Variable(X)
        (slope,) = chainer.grad([F.sum(models.critic(real))], [real], enable_double_backprop=True)
        loss = F.mean(models.critic(fake.array)) + F.mean_squared_error(slope, X * 0)
        other = F.sigmoid_cross_entropy(models.critic(fake), np.ones((8, 1), "i"))
        second.update(lambda: loss), note("critic/loss", step, loss)
        if step % 2:
            first.update(lambda: other), note("gen/loss", step // 2 + 1, other)
main()
""",
    "a GAN that clears its gradients once a round": """
gen, dis = L.Linear(6, 6), L.Linear(6, 1)
first, second = (chainer.optimizers.SGD().setup(each) for each in (gen, dis))
for step in 1, 2, 3:
    y = dis(gen(X))
    gen.cleargrads(), dis.cleargrads()
    for name, opt, label in ("gen", first, 1), ("dis", second, 0):
        loss = F.sigmoid_cross_entropy(y, np.full(y.shape, label, "i"))
        loss.backward(), opt.update(), note(name + "/loss", step, loss)
""",
    "two models that share nothing": """
(small, first), (large, second) = make(), make()
for step in 1, 2, 3:
    update(small, first, step, "small"), update(large, second, step, "large")
    note("eval/loss", step, score(small))
    note("small/lr", step, first.lr)
""",
    "an evaluation longer than we hold": """
net, opt = make()
update(net, opt, 1)
y = net(X[:2]).array
numbers = [F.mean_squared_error(y, y + n % 7).array for n in range(9000)]
note("eval/loss", 1, np.mean(numbers, dtype=float))
""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_curves_are_the_scripts_numbers(loop, tb, name):
    check(tb, loop(SCRIPTS[name]))
    assert [*tb.parent.iterdir()] == [tb]


@pytest.mark.parametrize(
    "formula",
    [
        "F.mean((net(x) - x[:, :2]) ** 2)",
        "F.sum(abs(net(x) - x[:, :2])) / x[:, :2].size",
        "F.mean_squared_error(net(x), x[:, :2]) * 0.5",
        "F.mean_squared_error(net(x), x[:, :2]) / 80",
        "F.sqrt(F.mean_squared_error(net(x), x[:, :2]))",
        "F.sum(F.softmax_cross_entropy(net(x), t, reduce='no')) / len(x)",
        "(F.bernoulli_nll(x[:, :2], net(x)) + F.gaussian_kl_divergence(net(x), net(x))) / len(x)",
        "F.softmax_cross_entropy(net(x), t) + 0.1 * step * F.sum(net[0].W ** 2)",
    ],
)
def test_an_evaluation_that_repeats_the_training_formula_is_its_total(loop, tb, formula):
    code = f"""
net, opt = make()
for step in 1, 2, 3:
    x, t = X[:80], T[:80]
    loss = {formula}
    opt.update(lambda: loss), note("train/loss", step, loss)
    total = 0
    with chainer.using_config("enable_backprop", step == 2):
        for x, t in (X[80:110], T[80:110]), (X[110:], T[110:]):
            total += ({formula}) * len(x)
    note("eval/loss", step, total / 40)
"""
    check(tb, loop(code))
    assert "left out" not in sources_page(tb)


def test_the_page_has_the_line_behind_each_tag_and_what_is_left_out(loop, tb):
    loop("""
net, opt = make()
update(net, opt, 1)
score(net)  # <b>validation</b>
score(net, slice(9))  # token=hunter2hunter2
F.r2_score(net(X), X[:, :2])
F.mean(net(X) ** 2) + 1
opt.update()
""")
    page = sources_page(tb)
    parts = {part.partition("<")[0]: part for part in page.split("<strong>")[:0:-1]}
    assert "loss = F.softmax_cross_entropy(net(X[:80]), T[:80])" in parts["train/loss"]
    assert "&lt;b&gt;validation" in parts["eval/loss"] and "train.py:" in parts["eval/loss"]
    assert "score(net, slice(9))" in parts["eval2/loss"] and "hunter2" not in page
    assert page.count("left out") == 3 and "loss is not known" in page
    assert "F.r2_score" in page and "F.mean(net(X) ** 2)" in page


@pytest.mark.parametrize(
    "folds",
    [
        "for fold in range(3):\n    net, opt = make()",
        "for net, opt in [make() for _ in range(3)]:",
        "opt = make()[1]\nfor fold in range(3):\n    net = make()[0]\n    opt.setup(net)",
        "net, opt = make()\nsave_npz('0', net)\nfor fold in range(3):\n    load_npz('0', net)",
    ],
)
def test_each_fold_is_a_run_with_its_own_evaluations(loop, tb, folds):
    body = """
    for step in 0, 1, 2:
        step and update(net, opt, step)
        note("eval/loss", step, score(net))
"""
    truth = loop(folds + body, says="run is")
    for number, name in enumerate(["tb", "tb-2", "tb-3"]):
        check(tb.with_name(name), truth[5 * number : 5 * number + 5])


def test_models_on_threads_get_a_run_each(loop, tb):
    loop(
        """
import threading
def train(number, net, opt):
    for step in range(20 + number):
        opt.update(score, net)
threads = [threading.Thread(target=train, args=(n, *make())) for n in range(2)]
[each.start() for each in threads], [each.join() for each in threads]
""",
        says="run is",
    )
    runs = [scalars(each) for each in tb.parent.iterdir()]
    assert sorted(len(each.pop("train/loss")) for each in runs) == [20, 21]
    assert [list(each) for each in runs] == [["lr"], ["lr"]]


def test_no_graph_or_array_is_kept_alive(loop):
    loop("""
import gc, weakref
gc.disable()
def main():
    (gen, first), (dis, second) = make(), make()
    for net, opt in [(gen, first), (dis, second)] * 2:
        x = X.copy()
        y = net(x)
        loss, right, other = F.softmax_cross_entropy(y, T), F.accuracy(y, T), score(net)
        net.cleargrads(), loss.backward(), opt.update()
        things = x, y.array, y.node, loss.array, loss.creator, right.array, other.node
        references = list(map(weakref.ref, things))
        del x, y, loss, right, other, things
        assert [each() for each in references] == [None] * 7
    return weakref.ref(gen[0].W.array)
weights = main()
gc.collect()
assert weights() is None
""")
