"""The page, in Chromium. The tests share one browser, and each project's page is written once."""

import re
import shutil
from datetime import timedelta

import numpy as np
import pytest
from msgspec.structs import replace
from support import SCALE_CASE, Project

from goldendb.compare.golden import diff_findings, differences
from goldendb.model.blob import Blob
from goldendb.model.case import Buffer, Packed
from goldendb.model.dtypes import Field, Record
from goldendb.model.outcome import Finding, Output, Timing
from goldendb.model.recording import Address, KernelLaunch, Memset, Recording
from goldendb.model.run import new_id
from goldendb.report import page as page_module
from goldendb.store import Store
from goldendb.store.runs import load_batch, load_run
from goldendb.store.writer import save_runs

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
LONG_NAME = "kernels/attention/flash_forward_with_bias.case.toml[head_size=128,causal=true]"
BODY = Record((Field("pos", "float32", 0, (3,)), Field("id", "int32", 12)), 16)
REVERSE = """\
    __global__ void scale(int n, float a, const float* x, float* y) {
      __shared__ float tile[40];
      tile[threadIdx.x] = a * x[threadIdx.x];
      __syncthreads();
      y[threadIdx.x] = tile[n - 1 - threadIdx.x];
    }
"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH. See scripts/install-chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page(has_touch=True)
    page.trouble = []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, page.trouble.append)
    page.on("request", lambda r: r.url.partition("?")[0].endswith("page.html") or page.trouble.append(r.url))
    return page


@pytest.fixture
def visit(tab):
    """Opens a project's page, at the run of a case or at an address. It must raise no error and load no other file."""

    def opened(project, case=None, address="", width=1300):
        if not (project.root / "page.html").exists():
            assert project.cli("report", "--html", "page.html").status == 0
        tab.set_viewport_size({"width": width, "height": 800})
        address = f"#{project.ids[case][:10]}" if case else address
        tab.goto(
            f"{(project.root / 'page.html').as_uri()}?{new_id()}{address}"
        )  # the query forces a fresh load
        tab.locator("[aria-busy=true]").wait_for(state="detached")
        return tab

    tab.trouble.clear()
    yield opened
    assert not tab.trouble


class Stored:
    """Stores runs with chosen outputs, as variations of one that really ran."""

    def __init__(self, planted, root):
        original, result = planted
        self.project = Project(root)
        self._source, self._store = Store(original.db), Store(self.project.db, create=True)
        self.model = load_run(self._source, result["steady[n=5]"]["id"])
        self._batch = load_batch(self._source, self.model.batch)

    def run(self, name, array, **fields):
        dtype = BODY if array.dtype.names else array.dtype.name
        case = replace(
            self.model.case, path=name, variant="", buffers=(Buffer("y", dtype, array.shape, "out"),)
        )
        outputs = (Output("y", dtype, array.shape, Blob(array.tobytes(), 4)),)
        return replace(self.model, id=new_id(), name=name, path=name, case=case, outputs=outputs, **fields)

    def changed(self, golden, index, value, field=None):
        array = golden.outputs[0].array.copy()
        (array[field] if field else array)[index] = value
        return self.differing(golden, array)

    def differing(self, golden, array):
        run = self.run(golden.name, array)
        found = tuple(differences(run.case, golden.outputs, run.outputs))
        findings = tuple(diff_findings(found))
        return replace(run, verdict="diff", golden=golden.id, differences=found, findings=findings)

    def save(self, day, runs, seconds=1e-3, **fields):
        when = self._batch.started_at + timedelta(days=day)
        timed = {"finished_at": when, "timings": (Timing("run", "clock", (seconds,)),)}
        batch = replace(self._batch, id=new_id(), started_at=when, **fields)
        save_runs(self._store, batch, [replace(run, **timed) for run in runs])
        self.project.ids = {run.name: run.id for run in runs}

    def close(self):
        self._source.close()
        self._store.close()
        return self.project


def counting(*shape, dtype="f4"):
    """Each element holds its own flat index."""
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


def with_unwritten(run, positions):
    (output,) = run.outputs
    mask = np.isin(np.arange(output.array.size), positions)
    return replace(run, outputs=(replace(output, unwritten=Blob(mask.tobytes())),))


def as_function(run, *launches):
    steps = [
        KernelLaunch(
            0, name, f"{name}(float*)", name, (blocks, 1, 1), (256, 1, 1), Packed(Blob(b"")), registers=20
        )
        for name, blocks in launches
    ]
    recording = Recording((), (), (Memset(Address("y"), 0, 1, 4096), *steps))
    case = replace(run.case, kernel=replace(run.case.kernel, is_function=True))
    return replace(run, case=case, plan=replace(run.plan, recording=recording))


@pytest.fixture(scope="module")
def gallery(_planted, tmp_path_factory):
    """A buffer of each form, with known errors."""
    stored = Stored(_planted, tmp_path_factory.mktemp("gallery"))
    changes = {
        "square": (counting(100, 100), (72, 72), -1),
        "primes": (counting(211, 1009), (210, 1008), np.nan),
        "cube": (counting(7, 13, 31), (5, 11, 29), 9000),
        "image": (counting(40, 50, 3, dtype="u1"), (8, 11, 1), 7),
        "vector": (counting(20001), 19999, 0.5),
        "huge": (counting(3, dtype="i8") + 2**62, 1, 2**62 + 2),
        "bodies": (np.zeros(40, [("pos", "f4", 3), ("id", "i4")]), ([7, 9], 2), 1.5, "pos"),
        "everywhere": (counting(100, 100), ..., -1),
        "barely": (counting(60, 1000), (59, 999), 59999.5),
        "flaky": (counting(20, 20), slice(10), -1),
        "function": (counting(8), 3, -1),
        LONG_NAME: (counting(500), 3, -1),
    }
    goldens = {name: stored.run(name, array) for name, (array, *_) in changes.items()}
    runs = {name: stored.changed(goldens[name], *change) for name, (_, *change) in changes.items()}

    bodies = runs["bodies"].outputs[0].array.copy()
    bodies["id"][30] = 4  # worse than the errors of `pos`, although they are more
    runs["bodies"] = stored.differing(goldens["bodies"], bodies)
    again = stored.changed(runs["flaky"], (19, 19), 5).outputs
    findings = (Finding("flaky", "repeat", "two launches disagree", "y"), *runs["flaky"].findings)
    runs["flaky"] = replace(runs["flaky"], verdict="flaky", repeat_outputs=again, findings=findings)
    goldens["function"] = as_function(goldens["function"], ("total", 16), ("divide", 79))
    runs["function"] = as_function(runs["function"], ("divide", 78), ("clamp", 1))
    goldens["holes"] = stored.run("holes", counting(1000))
    holes = with_unwritten(stored.changed(goldens["holes"], [0, 1, 500], [0, 3, 0]), [0, 500])
    found = tuple(differences(holes.case, goldens["holes"].outputs, holes.outputs))
    runs["holes"] = replace(holes, differences=found)
    spotted = counting(10_000)
    spotted[[4001, 4002]] = -np.inf, np.nan
    runs["spotted"] = with_unwritten(stored.run("spotted", spotted, verdict="new", golden=None), [9001])
    warning = Finding("warning", "memory", "y: written past its end")
    runs["warned"] = stored.run("warned", counting(2), findings=(warning,))
    runs["skipped"] = stored.run("skipped", counting(2), verdict="skip")
    twins = [replace(stored.run(f"twin{n}", counting(2)), id=f"abcdef{n}".ljust(32, "0")) for n in (1, 2)]

    stored.save(0, goldens.values())
    stored.save(1, [*runs.values(), *twins])
    return stored.close()


@pytest.fixture(scope="module")
def large(_planted, tmp_path_factory):
    """1,000 cases. 50 differ in every element, and 30 crash in different ways. The first doubled its time on day 6."""
    stored, random = Stored(_planted, tmp_path_factory.mktemp("large")), np.random.default_rng(0)
    goldens = [stored.run(f"wrong{n}", random.random((64, 64), "f4")) for n in range(50)]
    stored.save(0, goldens)
    for day in range(1, 11):
        stored.save(day, [replace(goldens[0], id=new_id())], 1e-3 if day < 6 else 2e-3)
    wrong = [stored.differing(golden, random.random((64, 64), "f4")) for golden in goldens]
    bare = replace(stored.model.without_payloads(), build_key=None)
    crashes = [
        replace(bare, id=new_id(), name=f"crash{n}", verdict="crash", reason="x" * (n + 1)) for n in range(30)
    ]
    right = [replace(bare, id=new_id(), name=f"right{n}") for n in range(920)]
    stored.save(11, [*wrong, *crashes, *right], 2e-3)
    return stored.close()


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """Real runs: a race, a compile error, and an edit that changes three cases alike and a fourth otherwise."""
    project = Project(tmp_path_factory.mktemp("faults"), sanitizes=True)
    project.add_scale()
    project.edit("scale.case.toml", "n = 40", "n = [40, 41]")
    expecting = f'access = "out", expect = {list(range(1, 80, 2))}'
    project.write("checked.case.toml", SCALE_CASE.replace('access = "out"', expecting))
    project.write("steep.case.toml", SCALE_CASE.replace("value = 2", "value = 1e9"))  # only y[0] will change
    assert project.run("--no-sanitize", "--no-timing").status == 0
    project.cli("approve", "--new")

    project.edit("scale.cu", "x[i] + 1;", "x[i] + 2;")
    project.edit("scale.cu", "__global__", "__global__ void unused(int* p) { *p = 1; }\n__global__")
    project.write("tiles/reverse.cu", REVERSE.replace("__syncthreads();", "// no barrier"))
    one_block = SCALE_CASE.replace("cdiv(n, 32)", "1").replace("[32]", "[40]")
    project.write("tiles/reverse.case.toml", one_block.replace("scale.cu", "reverse.cu"))
    project.write("typo.cu", REVERSE.replace("a * x", "a * wrong"))
    project.write("typo.case.toml", one_block.replace("scale.cu", "typo.cu"))
    project.ids = {
        run["case"].replace(".case.toml", ""): run["id"] for run in project.run("--no-timing").runs
    }
    return project


@pytest.fixture(scope="module")
def sixty(_planted, tmp_path_factory):
    """As `planted`, for tests that change nothing."""
    original, result = _planted
    project = original.copy_to(tmp_path_factory.mktemp("sixty"))
    project.ids = {run["case"].replace(".case.toml", ""): run["id"] for run in result.runs}
    return project


def title(page):
    return page.inner_text("#detail h2")


def reading(page, picture=0):
    return page.locator(".readout .value").nth(picture).inner_text()


def row(page, name):
    return page.locator("#list tbody tr").filter(has=page.get_by_text(name, exact=True))


def place_in(locator, down, across):
    box = locator.bounding_box()
    return {"x": across * box["width"], "y": down * box["height"]}


def marks(canvas):
    """The centres of the cells that are painted, as shares of the height and the width."""
    return canvas.evaluate("""(canvas) => {
      const {data, width, height} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return [...Array(width * height).keys()].filter((i) => data[4 * i + 3])
        .map((i) => [(Math.floor(i / width) + 0.5) / height, (i % width + 0.5) / width]);
    }""")


# Pictures


@pytest.mark.parametrize(
    ("case", "place", "said"),
    [
        ("square", (72.5 / 100, 72.5 / 100), "y[72, 72]: golden 7272.0, this run -1.0, off by 7273"),
        ("primes", (210.5 / 211, 1008.5 / 1009), "y[210, 1008]: golden 212898.0, this run NaN, wrong"),
        ("cube", (76.5 / 91, 29.5 / 31), "y[5, 11, 29]: golden 2385.0, this run 9000.0, off by 6615"),
        ("image", (8.5 / 40, 11.5 / 50), "y[8, 11, 1]: golden 210, this run 7, off by 203"),
    ],
    ids=["square", "primes", "cube", "image"],
)
def test_the_mark_lies_where_the_error_is_and_hovering_it_gives_its_values(visit, gallery, case, place, said):
    page = visit(gallery, case)
    errors = page.get_by_role("img", name="absolute error")
    (mark,) = marks(errors)
    cells = errors.evaluate("canvas => [canvas.height, canvas.width]")
    assert np.all(np.abs(np.subtract(mark, place)) * cells <= 0.5)

    errors.hover(position={"x": 1, "y": 1})
    assert re.fullmatch(r"y\[0(, 0)+\]: golden 0(.0)?, this run 0(.0)?, the same", reading(page))
    errors.hover(position=place_in(errors, *mark))
    assert reading(page) == said


def test_a_heat_map_can_be_read_by_keyboard(visit, gallery):
    page = visit(gallery, "square")
    page.keyboard.press("v")
    assert page.locator(".figure:focus-visible").count() == 1
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowLeft")
    assert reading(page) == "y[74, 70]: golden 7470.0, this run 7470.0, the same"
    page.keyboard.press("n")
    assert reading(page).startswith("y[72, 72]: golden 7272.0, this run -1.0")


def test_a_tap_near_a_wrong_value_reads_it(visit, gallery):
    page = visit(gallery, "square", width=390)
    golden = page.get_by_role("img", name="golden", exact=True)
    golden.tap(position=place_in(golden, 0.105, 0.205))
    assert reading(page) == "y[10, 20]: golden 1020.0, this run 1020.0, the same"
    golden.tap(position=place_in(golden, 0.76, 0.69))
    assert reading(page).startswith("y[72, 72]")


def test_a_thinned_line_keeps_its_one_error(visit, gallery):
    page = visit(gallery, "vector")
    plot = page.locator(".plot").first
    plot.hover(position={"x": 1, "y": 9})
    assert reading(page) == "y[0]: golden 0.0, this run 0.0, the same"
    plot.hover(position=place_in(plot, 0.5, 0.99))
    assert reading(page).startswith("y[19999]: golden 19999.0, this run 0.5")


def test_every_digit_of_an_int64_is_shown(visit, gallery):
    assert reading(visit(gallery, "huge")) == f"y[1]: golden {2**62 + 1}, this run {2**62 + 2}, off by 1"


def test_each_wrong_field_is_drawn_and_the_worst_comes_first(visit, gallery):
    page = visit(gallery, "bodies")
    assert reading(page) == "y[30].id: golden 0, this run 4, off by 4"
    page.get_by_text("y.pos also differs from its golden").click()
    assert reading(page, 1) == "y[7].pos[2]: golden 0.0, this run 1.5, off by 1.5"
    assert page.locator(".values tbody th").all_inner_texts() == ["y[7].pos[2]", "y[9].pos[2]", "y[30].id"]


def test_an_unwritten_element_is_marked_and_has_no_size_of_error(visit, gallery):
    page = visit(gallery, "holes")
    assert reading(page) == "y[0]: golden 0.0, this run unwritten, wrong"
    assert page.locator(".plot.low path.unwritten").first.get_attribute("d").count("M") == 2
    assert page.locator(".picture .upright").last.inner_text() == "0"


def test_a_new_run_shows_each_value_that_is_not_a_number(visit, gallery):
    page = visit(gallery, "spotted")
    assert reading(page) == "y[4002]: this run NaN"
    assert "Of these values, 3 are NaN, infinite or unwritten." in page.inner_text(".picture")
    page.keyboard.type("vn")
    assert reading(page) == "y[9001]: this run unwritten"


def test_where_the_page_cannot_hold_every_wrong_value_its_command_lists_them(visit, gallery):
    page = visit(gallery, "everywhere")
    assert "the worst of 4 wrong values" in page.inner_text(".readout")
    assert page.inner_text(".picture summary") == "The first 200 of 10,000 wrong values"
    listing = gallery.cli(*page.inner_text(".picture .command code").split()[1:]).output
    assert len(set(re.findall(r"y\[\d+, \d+\]", listing))) == 10_000


def test_a_flaky_run_that_also_differs_is_drawn_against_its_golden_too(visit, gallery):
    page = visit(gallery, "flaky")
    between, against = page.get_by_role("img", name="absolute error").all()
    assert len(marks(between)) == 1
    assert len(marks(against)) == 200
    assert reading(page, 0).startswith("y[19, 19]: first launch 399.0, later launch 5.0")
    assert reading(page, 1).startswith("y[9, 19]: golden 199.0, this run -1.0")


def test_the_result_of_a_revision_is_not_called_the_golden(visit, _planted, tmp_path):
    stored = Stored(_planted, tmp_path)
    old = stored.run("moved", counting(4))
    stored.save(0, [old])
    stored.save(1, [stored.changed(old, 2, 7)], against="abc123")
    page = visit(stored.close(), "moved")
    assert page.inner_text(".picture h3").startswith("y against the revision")
    assert reading(page) == "y[2]: revision 2.0, this run 7.0, off by 5"


def test_a_legend_says_where_it_is_clipped(visit, gallery):
    golden, run, _ = visit(gallery, "cube").locator(".legend").all_inner_texts()
    assert "clipped" not in golden
    assert "≥" in run
    assert "The scale is clipped: the drawn values go up to 9000." in run


def test_a_legend_has_the_digits_that_show_the_clipping(visit, gallery):
    legend = visit(gallery, "barely").locator(".legend").nth(1).inner_text()
    assert "≥ 59999\n" in legend
    assert "go up to 60000." in legend


# The address


@pytest.mark.parametrize(
    "act",
    [
        lambda page: page.locator("#groups button").nth(1).click(),
        lambda page: page.fill("#search", "third n=7"),
        lambda page: page.get_by_role("button", name="Case", exact=True).click(),
    ],
    ids=["group", "search", "sort"],
)
def test_the_address_gives_what_is_on_screen(visit, sixty, act):
    page = visit(sixty, "shift[n=100]")
    act(page)
    run, listed = title(page), page.inner_text("#list")
    assert run != "diff shift.case.toml[n=100]"
    assert page.url.endswith(page.inner_text("#run h2 + p")[:10])
    visit(sixty, address="#" + page.url.partition("#")[2])
    assert title(page) == run
    assert page.inner_text("#list") == listed


def test_back_returns_to_the_run_before(visit, sixty):
    page = visit(sixty)
    for n in (98, 99, 100):
        row(page, f"shift[n={n}]").click()
    page.keyboard.type("/th")
    page.go_back()
    assert title(page) == "diff shift.case.toml[n=100]"
    assert page.input_value("#search") == ""
    page.go_back()
    assert title(page) == "diff shift.case.toml[n=99]"


@pytest.mark.parametrize("length", [32, 7])
def test_a_link_takes_a_whole_id_or_a_prefix(visit, gallery, length):
    assert title(visit(gallery, address="#" + gallery.ids["twin2"][:length])) == "pass twin2"


def test_a_link_that_names_no_one_run_says_so(visit, gallery):
    page = visit(gallery, address="#0123456789")
    assert page.inner_text("#run") == "The run 0123456789 is not in this batch."
    visit(gallery, address="#abcdef")
    assert page.locator("#run li").all_inner_texts() == ["abcdef1000 twin1", "abcdef2000 twin2"]


# Finding and deciding


@pytest.mark.parametrize("typed", ["energy[n=41]", "energy.case.toml[n=41]"])
def test_a_search_finds_a_case_by_name_in_any_group(visit, sixty, typed):
    page = visit(sixty)
    page.locator("#groups button").first.click()
    page.fill("#search", typed)
    assert page.inner_text("#count") == "1 of 62 runs"
    assert title(page) == "diff energy.case.toml[n=41]"


def test_groups_filters_and_commands_work_by_keyboard(visit, planted):
    page = visit(planted)
    assert page.inner_text("#verdicts").split() == ["60", "diff", "2", "pass"]
    page.keyboard.press("j")
    assert title(page) == "diff shift.case.toml[n=98]"
    page.keyboard.type("gg")
    assert page.inner_text("#count") == "20 of 62 runs"
    assert "+__device__ inline float gain() { return 3.0f; }" in page.inner_text("#detail pre")
    page.keyboard.press("/")
    page.keyboard.insert_text("energy n=41")
    page.keyboard.press("Enter")
    assert title(page) == "diff energy.case.toml[n=41]"

    one, group = page.locator(".commands code").all_inner_texts()
    assert "Approved 1 run" in planted.cli(*one.split()[1:]).output
    assert "Approved 19 runs" in planted.cli(*group.split()[1:]).output

    page.keyboard.type("/zz")
    assert "No run matches" in page.inner_text("#detail")
    page.keyboard.press("Escape")
    assert page.inner_text("#count") == "62 of 62 runs"
    for first in ("diff amplify.case.toml[n=1]", "diff third.case.toml[n=79]"):
        page.get_by_role("button", name="Case").press("Enter")
        assert title(page) == first


def test_a_groups_command_counts_only_the_runs_that_it_approves(visit, faults):
    page = visit(faults, "checked")
    group = page.locator(".commands .command").last
    assert group.locator(".dim").inner_text() == "2 of 3, but not this run"
    assert "1 run is left out because it failed a check" in page.inner_text(".commands")
    words = group.locator("code").inner_text().split()[1:]
    assert "Would approve 2 runs" in faults.cli(*words, "--dry-run").output


def test_a_groups_command_does_not_claim_a_run_that_is_decided(visit, faults, tmp_path):
    project = faults.copy_to(tmp_path)
    (tmp_path / "page.html").unlink(missing_ok=True)
    project.cli("reject", faults.ids["scale[n=40]"], "-m", "wrong")
    page = visit(project, address="#" + faults.ids["scale[n=40]"])
    assert page.locator(".commands .dim").last.inner_text() == "1 of 2 still waiting, but not this run"


@pytest.mark.parametrize(
    ("case", "reason"), [("typo", "has no outputs"), ("tiles/reverse", "failed a check")]
)
def test_a_group_without_a_command_says_why(visit, faults, case, reason):
    said = visit(faults, case).inner_text(".commands")
    assert f"has no command to approve it. 1 run is left out because it {reason}" in said


def test_a_race_is_not_put_down_to_a_missing_golden(visit, faults):
    assert "no golden" not in visit(faults, "tiles/reverse").inner_text("#run")


def test_replay_is_offered_only_for_a_run_whose_case_is_stored(visit, faults, large):
    assert visit(faults, "typo").inner_text(".commands code").startswith("goldendb replay")
    assert visit(large, "crash0").inner_text(".commands code").startswith("goldendb show")


def test_the_number_of_causes_is_stated(visit, faults):
    assert visit(faults).inner_text("#summary") == "6 failing runs have 3 causes, in 4 groups."


def test_skipped_runs_and_the_warnings_of_passing_runs_are_pointed_out(visit, gallery):
    page = visit(gallery)
    assert page.inner_text("#summary").endswith("1 run was skipped. 1 run has a warning.")
    assert "warning" in row(page, "warned").inner_text()
    page.get_by_role("button", name="1 warning").click()
    assert title(page) == "pass warned"
    assert "warning: y: written past its end" in page.inner_text("#run")


def is_in_sight(locator):
    """Whether its first and last lines are what the window shows at their places."""
    return locator.evaluate("""(node) => {
      const {left, right, top, bottom} = node.getBoundingClientRect();
      return [[left + 4, top + 4], [right - 4, bottom - 4]].every((at) => node.contains(document.elementFromPoint(...at)));
    }""")


def test_the_chosen_group_stays_in_sight(visit, large):
    page = visit(large)
    last = page.locator("#groups button").last
    assert not is_in_sight(last)
    page.keyboard.press("G")
    assert last.get_attribute("aria-pressed") == "true"
    assert is_in_sight(last)


def test_a_page_from_ci_says_how_to_get_its_database(visit, gallery, tmp_path, monkeypatch):
    assert visit(gallery).locator("#ci").count() == 0
    for name, value in {"CI": "true", "GITHUB_RUN_ID": "42", "GITHUB_REPOSITORY": "a/b"}.items():
        monkeypatch.setenv(name, value)
    job = Project(tmp_path)
    shutil.copy(gallery.db, tmp_path / "shard-1.db")
    assert job.cli("report", "--html", "page.html", "--db", "shard-1.db").status == 0
    page = visit(job)
    page.click("#ci summary")
    assert page.locator("#ci code").all_inner_texts() == [
        "gh run download 42 --repo a/b --dir ci-42",
        "find ci-42 -name shard-1.db -exec goldendb merge {} +",
    ]
    assert "--db" not in page.inner_text(".commands")


# Source, sanitizer reports and launches


def test_a_compilers_caret_points_at_the_mistake(visit, faults):
    page = visit(faults, "typo", width=390)
    left_of = """(line, text) => {
      const range = new Range(), at = line.textContent.indexOf(text);
      range.setStart(line.firstChild, at);
      range.setEnd(line.firstChild, at + 1);
      return range.getBoundingClientRect().left;
    }"""
    code, caret = (page.locator(".log span", has_text=text) for text in ("a * wrong", "^"))
    assert caret.evaluate(left_of, "^") == pytest.approx(code.evaluate(left_of, "wrong"), abs=1)


def test_a_sanitizer_report_shows_its_source_lines(visit, faults):
    report = visit(faults, "tiles/reverse").locator(".report", has_text="a data race on tile")
    assert [" ".join(line.split()) for line in report.locator(".named").all_inner_texts()] == [
        "3 tile[threadIdx.x] = a * x[threadIdx.x];",
        "5 y[threadIdx.x] = tile[n - 1 - threadIdx.x];",
    ]


def test_edits_that_do_not_reach_the_kernel_are_offered_apart(visit, faults):
    page = visit(faults, "checked")
    assert "+__global__ void unused" not in page.inner_text(".edits")
    page.get_by_text("All edits").click()
    assert "+__global__ void unused" in page.inner_text(".edits")


def test_a_functions_launches_are_compared_with_its_goldens(visit, gallery):
    steps = visit(gallery, "function").locator(".launches tbody tr").all_inner_texts()
    rest = "block [256, 1, 1] registers 20 shared bytes 0"
    assert [" ".join(step.split()) for step in steps] == [
        "1 memset of 4,096 bytes to y",
        f"removed total(float*) grid [16, 1, 1] {rest}",
        f"2 divide(float*) grid [78, 1, 1] was [79, 1, 1] {rest}",
        f"3 added clamp(float*) grid [1, 1, 1] {rest}",
    ]


def test_names_source_and_diagnostics_stay_text(visit, hostile):
    page = visit(hostile)
    assert "</script><script>window.broken=1</script>" in page.inner_text("#detail")
    page.keyboard.press("j")
    assert "<img src=x onerror=alert(1)>" in title(page)
    assert "</script><script>window.broken=1</script><!--" in page.inner_text("#detail pre")
    assert page.evaluate("[window.broken, document.scripts.length, document.images.length]") == [None, 2, 0]


# Windows and sizes


@pytest.mark.parametrize("width", [1024, 390])
def test_names_labels_and_edits_are_readable_in_a_small_window(visit, gallery, faults, width):
    page = visit(gallery, width=width)
    name = row(page, LONG_NAME.replace(".case.toml", "")).locator(".column-case")
    name.scroll_into_view_if_needed()
    assert is_in_sight(name)
    assert name.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    name.tap()
    assert is_in_sight(page.locator("#detail h2"))
    assert page.locator(".axis span").first.bounding_box()["height"] >= 12
    assert page.evaluate("document.documentElement.scrollWidth") == width

    edit = visit(faults, "checked", width=width).locator(".added mark").first
    assert edit.inner_text() == "2"
    box = edit.bounding_box()
    assert box["x"] + box["width"] < width


def test_a_phone_goes_back_from_a_run_to_the_list(visit, sixty):
    page = visit(sixty, width=390)
    row(page, "energy[n=41]").tap()
    page.get_by_role("button", name="Next", exact=True).tap()
    page.get_by_role("button", name="Back to the list").tap()
    assert is_in_sight(row(page, "energy[n=42]"))


def test_it_follows_the_systems_theme_and_can_be_switched(visit, gallery):
    def is_dark():
        return page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]) < 128")

    page = visit(gallery)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    assert not is_dark()


def test_a_large_batch_stays_small(visit, large):
    page = visit(large, "wrong0")
    assert (large.root / "page.html").stat().st_size < 3 << 20
    assert page.inner_text("#count") == "1,000 of 1,000 runs"
    assert page.locator("#list tbody tr").count() < 400
    assert page.inner_text("span.step").startswith("+100%")
    assert visit(large, "wrong9").inner_text(".picture summary") == "The first 20 of 4,096 wrong values"
    page.keyboard.press("End")
    assert title(page) == "pass right919"


def test_a_run_without_room_for_pictures_says_so(visit, gallery, tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "_PICTURE_BYTES", 0)
    project = gallery.copy_to(tmp_path)
    project.cli("report", "--html", "page.html")
    said = visit(project, "square").inner_text("#run")
    assert "To keep the page small, this run has no pictures" in said
    assert f"goldendb diff {gallery.ids['square'][:10]}" in said
