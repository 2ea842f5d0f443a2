"""An upgrade of compiler or driver cannot be staged, so these runs are written out."""

import difflib

from msgspec.structs import replace

from goldendb.model.blob import Blob
from goldendb.model.build import Build, Entry
from goldendb.model.case import Case, Launch, Packed, Value
from goldendb.model.device import DeviceInfo
from goldendb.model.kernel import Kernel
from goldendb.model.recording import KernelLaunch, Recording
from goldendb.model.run import Run, now
from goldendb.triage.edits import unified
from goldendb.triage.layers import causes, conclusion, layers
from goldendb.triage.recordings import step_changes


def run(source="y = 1;", main="k.cu", nvrtc="13.0", registers=40, code="a", driver="580.1", a=2, **kernel):
    files = {main: Blob(source.encode())}
    launch, value = Launch("k", (1, 1, 1), (32, 1, 1)), Value("a", "int8", bytes([a]))
    case = Case("k.case.toml", "", Kernel("cuda", main, files, ("k",), **kernel), (launch,), (), (value,))
    entries = {"k": Entry("k", registers=registers, spill_bytes=0)}
    build = Build(
        Blob(b""), f"NVRTC {nvrtc}, CUDA headers 13.0", entries, code, {}, generated=Blob(code.encode())
    )
    device = DeviceInfo("cuda", "sm_90", "H100", driver)
    stored = {"kernel_hash": case.kernel.hash, "case": case, "build": build, "inputs_digest": str(a)}
    return Run("0", "0", case.name, case.path, device, now(), "diff", **stored)


def said(new, old=None):
    return conclusion(layers(old or run(), new))


def blamed(new, old=None):
    return [(layer.name, layer.cause) for layer in causes(layers(old or run(), new))]


def test_the_conclusion_names_what_changed():
    assert (
        said(run(nvrtc="13.2", registers=72, code="b"))
        == "same source; NVRTC 13.0 to 13.2; registers 40 to 72"
    )
    assert said(run(driver="590.2")) == "same source; driver 580.1 to 590.2"
    assert said(run(source="y = 2;", code="b")) == "k.cu edited"
    assert said(run(options=("-DFAST",), code="b")) == "same source; option -DFAST added"
    assert said(run(a=3)) == "same source; input a 2 to 3"
    assert said(run()) == said(run(main="renamed.cu")) == "nothing that is recorded changed"


def test_a_compiler_that_gave_the_same_machine_code_is_not_blamed():
    upgraded = run(nvrtc="13.2", driver="590.2")
    assert said(upgraded) == "same source; NVRTC 13.0 to 13.2; same machine code; driver 580.1 to 590.2"
    assert blamed(upgraded) == [("driver", "590.2")]


def test_comments_are_no_cause_but_strings_are():
    upgraded = {"nvrtc": "13.2", "code": "b"}
    assert blamed(run(source="/* new */ y=1; // more", **upgraded)) == blamed(run(**upgraded))
    assert said(run(source='f("// b");', code="b"), run(source='f("// a");')) == "k.cu edited"


def test_one_edit_in_two_files_and_goldens_of_two_ages_share_a_cause():
    first = blamed(run("p = __expf(q);", "a.cu", code="b"), run("p = expf(q);", "a.cu"))
    assert first == blamed(run("r += __expf(s + 1);", "b.cu", code="b"), run("r += expf(s + 1);", "b.cu"))
    assert first != blamed(run("p = logf(q);", "a.cu", code="b"), run("p = expf(q);", "a.cu"))
    assert blamed(run(nvrtc="13.2", code="b")) == blamed(run(nvrtc="13.2", code="b"), run(nvrtc="12.9"))


def test_another_kernel_of_the_file_is_not_blamed():
    source = "__global__ void k(int* y) { *y = 1; }\n__global__ void other(int* y) { *y = 2; }\n"
    old, upgraded = run(source), run(source.replace("2", "3"), nvrtc="13.2", code="b")
    assert [name for name, _ in blamed(upgraded, old)] == ["toolchain"]
    assert said(upgraded, old) == "k.cu edited only in code that this kernel does not use; NVRTC 13.0 to 13.2"


def test_a_dropped_payload_is_unknown_and_never_the_same():
    dropped = replace(run(), case=None, build=None)
    assert said(dropped) == "nothing that can be compared changed"
    assert said(replace(dropped, kernel_hash="other")) == "source or options changed"


def test_of_a_python_test_the_source_is_not_called_the_same():
    recorded = replace(run(), build=None)
    recorded = replace(
        recorded, case=replace(recorded.case, kernel=replace(recorded.case.kernel, language="python"))
    )
    assert said(recorded, recorded) == "the code under test is not recorded: see git"


def test_the_diff_of_a_long_file_has_its_true_line_numbers():
    old = [f"line {n}" for n in range(20_000)]
    new = [*old[:9000], "inserted", *old[9000:9020], *old[9022:]]
    assert unified("\n".join(old), "\n".join(new)) == list(difflib.unified_diff(old, new, lineterm=""))[2:]


def built_by(toolchain, **fields):
    plain = run(code=fields.pop("code", "a"))
    return replace(plain, build=replace(plain.build, toolchain=toolchain, **fields))


def test_a_rebuilt_compiler_is_blamed():
    old, new = built_by("g++ 12.2 #11111111"), built_by("g++ 12.2 #22222222", code="b")
    assert said(new, old) == "same source; another build of g++ 12.2 (#11111111 to #22222222)"


def test_our_own_upgrade_is_not_blamed_on_the_compiler():
    released = built_by("Slang 2026.12 (0123456789ab), g++ 12.2, goldendb headers 0123456789ab")
    new = built_by(
        "Slang 2026.12 #11111111, g++ 12.2 #22222222", code="b", goldendb="goldendb 0.2.0 #33333333"
    )
    assert said(new, released) == "same source; goldendb 0.1.0 to 0.2.0"


def test_launches_are_paired_by_name_and_not_by_position():
    def recording(*names):
        launches = (KernelLaunch(0, n, f"{n}()", n, (1, 1, 1), (32, 1, 1), Packed(Blob(b""))) for n in names)
        return Recording((), (), tuple(launches))

    assert step_changes(recording("total", "divide"), recording("divide", "clamp")) == [
        "clamp added",
        "total removed",
    ]
    assert step_changes(recording("a", "b"), recording("a", "c")) == ["b became c"]
    once, twice = recording("a", "b"), recording("a", "a", "b")
    twice = replace(twice, steps=(twice.steps[0], replace(twice.steps[1], grid=(2, 1, 1)), twice.steps[2]))
    assert step_changes(once, twice) == ["2 launches became 3", "a added"]
    assert len(step_changes(recording("a", "b"), recording("b", "a"))) == 1
