"""A loop's files: resuming from them, and the best of them."""

import shutil

import chainer_tb

import pytest

from tests.support.loops import check

#: It saves after each odd step, and evaluates before or after that.
RESUMING = """
net, opt = make()
first, last, loaded = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
{imports}
for name in loaded:
    load(name, net)
    note("eval3/loss", first - 1, score(net, slice(3)))
for step in range(first, last + 1):
    update(net, opt, step)
    note("eval/loss", step, score(net))
    if step % 2:
        {save}
        kept = F.accuracy(net(X), T)
        note("eval2/accuracy", step, kept)
if not loaded:
    os.kill(os.getpid(), signal.SIGKILL)
"""
NPZ = "save, load = save_npz, load_npz"
HDF5 = "from chainer.serializers import save_hdf5 as save, load_hdf5 as load"
OWN_NPZ = """save = save_npz
load = lambda name, net: chainer.serializers.NpzDeserializer(np.load(name)).load(net)"""
OWN_HDF5 = """import h5py
save = chainer.serializers.save_hdf5
load = lambda name, net: chainer.serializers.HDF5Deserializer(h5py.File(name, "r")).load(net)"""
WAYS = {
    "npz": (NPZ, "save(str(step), net), save('optimizer', opt)"),
    "hdf5": (HDF5, "save(str(step), net)"),
    "npz deserializer": (OWN_NPZ, "save(str(step), net)"),
    "hdf5 deserializer": (OWN_HDF5, "save(str(step), net)"),
    "renamed": (NPZ, "save('tmp', net), os.rename('tmp', str(step))"),
    "open file": (NPZ, "with open(str(step), 'wb') as file: save(file, net)"),
    "copy": (NPZ, "save(str(step), copy.deepcopy(net))"),
}


def resuming(way="npz"):
    imports, save = WAYS[way]
    return RESUMING.format(imports=imports, save=save)


def until(truth, last):
    return [point for point in truth if point[1] <= last]


@pytest.mark.parametrize("way", WAYS)
def test_loading_a_file_goes_on_from_its_step(loop, tb, way):
    before = loop(resuming(way), "1", "8", fails=True)
    check(tb, [point for point in before if point[:2] != ("eval/loss", 8)])
    after = loop("\n" + resuming(way), "4", "5", "3", says="set-aside")
    check(tb, until(before, 3) + after)
    assert [*tb.parent.iterdir()] == [tb]
    best = chainer_tb.compare(tb, "eval/loss").iloc[0]
    assert best["snapshot"] == str(tb.parents[1] / "5") and best["status"] == "finished"


def test_a_file_of_an_abandoned_start_brings_its_curves_back(loop, tb, tmp_path):
    before = loop(resuming(), "1", "8", fails=True)
    shutil.move(str(tmp_path / "7"), tmp_path / "kept")
    loop(resuming(), "2", "3", "1", says="set-aside")
    after = loop(resuming(), "8", "9", "kept", says="set-aside")
    check(tb, until(before, 7) + after)


def test_any_other_file_starts_a_new_run(loop, tb):
    code = """
net, opt = make()
if os.path.exists("w"):
    load_npz("w", net)
update(net, opt, 1)
save_npz("w", make()[0])
"""
    first, second = loop(code), loop(code, says="run is")
    check(tb, first), check(tb.with_name("tb-2"), second)


def test_weights_that_are_copied_through_a_dict_are_no_file(loop, tb):
    code = """
net, opt = make()
for step in 1, 2, 3:
    kept = chainer.serializers.DictionarySerializer()
    kept.save(net), update(net, opt, step)
    chainer.serializers.NpzDeserializer(kept.target).load(net)
"""
    check(tb, loop(code))


def test_the_same_script_again_replaces_its_run(loop, tb):
    code = "net, opt = make()\nfor step in range(1, {}): update(net, opt, step)"
    loop(code.format(5))
    check(tb, loop(code.format(3), says="set-aside"))


def test_loading_before_the_optimizer_is_set_up_and_a_teacher(loop, tb):
    code = """
student, teacher = L.Linear(6, 2), L.Linear(6, 2)
first = 1 + 2 * os.path.exists("w")
first > 1 and load_npz("w", student)
save_npz("teacher", teacher), load_npz("teacher", teacher)
opt = chainer.optimizers.SGD().setup(student)
for step in first, first + 1:
    update(student, opt, step)
save_npz("w", student)
"""
    check(tb, loop(code) + loop(code))


def test_a_gan_goes_on_from_the_step_of_each_model(loop, tb):
    code = """
(gen, first), (dis, second) = make(), make()
start = 1 + os.path.exists("gen")
start > 1 and (load_npz("gen", gen), load_npz("dis", dis))
for step in start, start + 1:
    update(dis, second, 2 * step - 1, "dis"), update(dis, second, 2 * step, "dis")
    update(gen, first, step, "gen")
    step == 1 and (save_npz("gen", gen), save_npz("dis", dis))
"""
    check(tb, loop(code)[:3] + loop(code, says="set-aside"))


@pytest.mark.parametrize("target", ["net", "make()[0]", "copy.deepcopy(net)"])
@pytest.mark.parametrize("file", ["'best'", "io.BytesIO()"])
def test_a_test_of_the_best_file_has_its_step_and_cuts_nothing(loop, tb, target, file):
    truth = loop(f"""
import io
net, opt = make()
file = {file}
for step in 1, 2, 3, 4, 5:
    update(net, opt, step), note("eval/loss", step, score(net))
    step == 2 and save_npz(file, net)
best = {target}
file == "best" or file.seek(0)
load_npz(file, best)
note("eval2/loss", 2, score(best, slice(100, 120)))
""")
    check(tb, truth)


def test_going_back_within_one_process(loop, tb):
    code = """
net, opt = make()
for step in 1, 2, 3, 4:
    update(net, opt, step)
    step == 2 and save_npz("good", net)
load_npz("good", net)
update(net, opt, 3)
"""
    truth = loop(code, says="set-aside")
    check(tb, truth[:2] + truth[4:])


def test_the_snapshot_column_names_only_a_file_that_has_the_best_weights(loop, tb):
    loop("""
net, opt = make()
for step in 1, 2, 3:
    update(net, opt, step)
    F.mean_squared_error(np.float32([step]), np.float32([0]))
    best = copy.deepcopy(net) if step == 1 else best
    chainer.serializers.save_hdf5("last.h5", net)
save_npz("old_copy", best), save_npz("optimizer", opt)
""")
    best = chainer_tb.compare(tb).iloc[0]
    assert (best["best_step"], best["snapshot"]) == (1, str(tb.parents[1] / "last.h5"))
    assert best["detail"] == "the snapshot is of step 3, not the best"


@pytest.mark.parametrize(
    "ending", ["os.kill(os.getpid(), signal.SIGKILL)", "os.kill(os.getpid(), 15)", "1 / 0"]
)
def test_a_quick_loop_that_dies_has_every_update_and_resumes(loop, tb, ending):
    code = f"""
net, opt = make()
first = 151 if os.path.exists("w") else 1
first > 1 and load_npz("w", net)
for step in range(first, first + 155):
    update(net, opt, step)
    step % 50 or note("eval/loss", step, score(net))
    step == 150 and save_npz("w", net)
{ending}
"""
    before = loop(code, fails=True)
    check(tb, before)
    check(tb, until(before, 150) + loop(code, fails=True))
