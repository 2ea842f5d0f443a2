import shutil
from datetime import timedelta

import numpy as np
import pytest
from msgspec.structs import replace
from support import Project

from goldendb.compare.golden import diff_findings, differences
from goldendb.model.blob import Blob
from goldendb.model.case import Buffer
from goldendb.model.outcome import Output, Timing
from goldendb.model.run import new_id
from goldendb.store import Store
from goldendb.store.runs import load_batch, load_run
from goldendb.store.writer import save_runs

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SHAPES = [(5000,), (130, 70), (40, 50, 3)]  # a line, a heat map and an image


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH. See scripts/install-chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a project's report. It must raise no error and ask for no other file."""
    page, trouble = browser.new_page(viewport={"width": 1300, "height": 800}), []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("console", trouble.append)
    page.on(
        "request",
        lambda request: request.url.partition("#")[0].endswith("page.html") or trouble.append(request.url),
    )

    def opened(project):
        if not (project.root / "page.html").exists():
            assert project.cli("report", "--html", "page.html").status == 0
        page.goto((project.root / "page.html").as_uri())
        return page

    yield opened
    page.close()
    assert not trouble


def with_output(run, name, array):
    case = replace(run.case, path=name, variant="", buffers=(Buffer("y", "float32", array.shape, "out"),))
    output = Output("y", "float32", array.shape, Blob(array.tobytes(), 4))
    return replace(run, id=new_id(), name=name, path=name, case=case, outputs=(output,))


@pytest.fixture(scope="module")
def large(_planted, tmp_path_factory):
    """2,000 cases, of which 200 differ in one element. The first also took twice as long from its seventh run on."""
    original, result = _planted
    project = Project(tmp_path_factory.mktemp("large"))
    source, store = Store(original.db), Store(project.db, create=True)
    model = load_run(source, result["steady[n=5]"]["id"])
    batch = load_batch(source, model.batch)

    def save(day, runs, seconds):
        when = batch.started_at + timedelta(days=day)
        timed = {"finished_at": when, "timings": (Timing("run", "clock", (seconds,)),)}
        save_runs(
            store, replace(batch, id=new_id(), started_at=when), [replace(run, **timed) for run in runs]
        )

    bases = [np.linspace(0, 1, np.prod(shape), dtype="f4").reshape(shape) for shape in SHAPES]
    goldens = [with_output(model, f"wrong{n}", bases[n % 3]) for n in range(200)]
    wrong = []
    for n, golden in enumerate(goldens):
        array = bases[n % 3].copy()
        array.flat[1234 if array.ndim > 1 else 30] = 7
        run = with_output(model, golden.name, array)
        found = tuple(differences(run.case, golden.outputs, run.outputs))
        findings = tuple(diff_findings(found))
        wrong.append(replace(run, verdict="diff", golden=golden.id, differences=found, findings=findings))
    save(0, goldens, 1e-3)
    for day in range(1, 11):
        save(day, [replace(goldens[0], id=new_id())], 1e-3 if day < 6 else 2e-3)
    bare = model.without_payloads()
    save(
        11,
        [*wrong, *(replace(bare, id=new_id(), name=f"right{n}", build_key=None) for n in range(1800))],
        2e-3,
    )
    source.close()
    store.close()
    return project


def title(page):
    return page.inner_text("#detail h2")


def test_groups_filters_and_commands_work_by_keyboard(visit, planted):
    page = visit(planted)
    assert page.locator("#groups button").count() == 3
    assert page.inner_text("#verdicts").split() == ["60", "diff", "2", "pass"]
    page.keyboard.press("j")
    assert title(page) == "diff shift.case.toml[n=98]"
    page.keyboard.type("gg")
    assert page.inner_text("#count") == "20 of 62 runs"
    assert "+__device__ inline float gain() { return 3.0f; }" in page.inner_text("#detail pre")
    page.keyboard.type("/energy n=41\n")
    assert title(page) == "diff energy.case.toml[n=41]"
    assert page.url.endswith(planted.id_of("energy[n=41]"))
    page.reload()
    assert title(page) == "diff energy.case.toml[n=41]"

    one, group = page.locator(".command code").all_inner_texts()
    assert "Approved 1 run" in planted.cli(*one.split()[1:]).output
    assert "Approved 19 runs" in planted.cli(*group.split()[1:]).output

    for first in ("diff amplify.case.toml[n=1]", "diff third.case.toml[n=79]"):
        page.get_by_role("button", name="Case").press("Enter")
        assert title(page) == first
    page.keyboard.type("/nothing like it")
    assert "No run matches" in page.inner_text("#detail")
    page.keyboard.press("Escape")
    assert page.inner_text("#count") == "62 of 62 runs"


def test_it_follows_the_systems_theme_and_can_be_switched(visit, hostile):
    def is_dark():
        return page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]) < 128")

    page = visit(hostile)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    assert not is_dark()


def test_names_source_and_diagnostics_stay_text(visit, hostile):
    page = visit(hostile)
    assert "</script><script>window.broken=1</script>" in page.inner_text("#detail")
    page.keyboard.press("j")
    assert "<img src=x onerror=alert(1)>" in title(page)
    assert "</script><script>window.broken=1</script><!--" in page.inner_text("#detail pre")
    assert page.evaluate("[window.broken, document.scripts.length, document.images.length]") == [None, 2, 0]


OPAQUE_PIXELS = """async (image) => {
  await image.decode();
  const context = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
  context.drawImage(image, 0, 0);
  const {data, width} = context.getImageData(0, 0, image.naturalWidth, image.naturalHeight);
  return [...Array(data.length / 4).keys()].filter((i) => data[4 * i + 3] === 255)
    .map((i) => [Math.floor(i / width), i % width]);
}"""


def test_a_large_batch_stays_small_and_loses_no_error(visit, large):
    page = visit(large)
    assert (large.root / "page.html").stat().st_size < 4 << 20
    assert page.inner_text("#count") == "2,000 of 2,000 runs"
    assert page.locator("#list tbody tr").count() < 200

    assert title(page) == "diff wrong0"
    assert page.locator("svg text.step").all_text_contents()[0].startswith("+100%")
    page.get_by_label("Values by index").press("ArrowRight")
    assert page.locator(".readout").first.inner_text().startswith("[30] 7.0, golden 0.0060")

    # Element 1,234 is at (17, 44) of 130 x 70, drawn as 64 x 64; and pixel (8, 11) of the image.
    for place in ([7, 38], [8, 11]):
        page.keyboard.press("j")
        assert page.locator(".maps img").count() == 3
        assert page.locator(".maps img").last.evaluate(OPAQUE_PIXELS) == [place]
    page.keyboard.press("End")
    assert title(page) == "pass right1799"
