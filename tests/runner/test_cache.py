"""The cache must notice whatever would change a compile in place. The values are those of the C++ standard's rules."""

import os
import shutil
import time
from dataclasses import dataclass, field

import pytest
from fixtures.builds import Link, on_compilers, value_of
from msgspec.structs import replace

from goldendb.compilers import probes
from goldendb.compilers.slang import library
from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.formats.native.writer import write_case
from goldendb.formats.sources import SourceTree
from goldendb.model.build import ToolchainSpec
from goldendb.model.errors import CaseError
from goldendb.pool.machine import Machine, warm_machine
from goldendb.pool.steps import drive
from goldendb.runner.cache import Builder
from goldendb.store.documents import encode
from goldendb.store.folder.snapshots import snapshot_of
from goldendb.store.runs import load_batch, load_run
from goldendb.triage.layers import conclusion, layers

BY_MACRO = '#define NAME "{}"\n#include NAME'
STRINGIFIED = "#define S(x) #x\n#define X(x) S(x)\n#include X(NAME.h)"
IF_PRESENT = "#define NAME {}\n#if __has_include(NAME)\n#define V 2\n#else\n#define V 1\n#endif"
ONCE = "#pragma once\nstruct Once {{}};\n#define V {}"
UMBRELLA = '#pragma once\n#include "v.h"'
UTF16 = "#define V 3\n".encode("utf-16")


@dataclass
class Scenario:
    """V is 1 before the edit, and 2 after it."""

    head: str
    files: dict
    edit: dict
    options: list = field(default_factory=list)
    is_stored: bool = True  # all its headers are kept with the kernel


def outside(*arguments):
    return Scenario(*arguments, is_stored=False)


ANY_LANGUAGE = {
    "macro": Scenario(BY_MACRO.format("sub/v.h"), {"sub/v.h": 1}, {"sub/v.h": 2}),
    "macro in a macro's header": Scenario(
        BY_MACRO.format("a.h"), {"a.h": '#define B "../up.h"\n#include B', "../up.h": 1}, {"../up.h": 2}
    ),
    "comment": Scenario('#include /* tuning */ "v.h"', {"v.h": 1}, {"v.h": 2}),
    "shadow beside": Scenario(BY_MACRO.format("v.h"), {"inc/v.h": 1}, {"v.h": 2}, ["-Iinc"]),
    "shadow in a new folder": Scenario(
        BY_MACRO.format("s/v.h"), {"b/s/v.h": 1}, {"a/s/v.h": 2}, ["-Ia", "-Ib"]
    ),
    "shadow removed": Scenario(BY_MACRO.format("v.h"), {"v.h": 1, "inc/v.h": 2}, {"v.h": None}, ["-Iinc"]),
    "shadow outside": outside('#include "v.h"', {"../b/v.h": 1}, {"../a/v.h": 2}, ["-I../a", "-I../b"]),
    "outside": outside(
        '#include "lib.h"', {"../o/lib.h": BY_MACRO.format("v.h"), "../o/v.h": 1}, {"../o/v.h": 2}, ["-I../o"]
    ),
    "outside includes inside": outside(
        '#include "lib.h"', {"../o/lib.h": '#include "v.h"', "i/v.h": 1}, {"i/v.h": 2}, ["-I../o", "-Ii"]
    ),
    "absolute": outside('#include "@/p/v.h"', {"v.h": 1}, {"v.h": 2}),
    "above the project": Scenario('#include "../p/../up/v.h"', {"../up/v.h": 1}, {"../up/v.h": 2}),
    "through an empty folder": Scenario(BY_MACRO.format("e/../v.h"), {"e/other": "", "v.h": 1}, {"v.h": 2}),
    "retargeted link": Scenario(
        '#include "v.h"', {"1.h": 1, "2.h": 2, "v.h": Link("1.h")}, {"v.h": Link("2.h")}
    ),
    "retargeted outside": outside(
        '#include "v.h"',
        {"../1/v.h": 1, "../2/v.h": 2, "../now": Link("1")},
        {"../now": Link("2")},
        ["-I../now"],
    ),
    "up from a link": Scenario(
        '#include "link/../v.h"', {"a/b/other": "", "link": Link("a/b"), "a/v.h": 1, "v.h": 3}, {"a/v.h": 2}
    ),
    "up from a link that leaves": Scenario(
        '#include "lib/lib.h"',
        {"../o/inc/lib.h": BY_MACRO.format("../v.h"), "lib": Link("@/o/inc"), "../o/v.h": 1, "v.h": 3},
        {"../o/v.h": 2},
    ),
    "-I up from a link": Scenario(
        '#include "v.h"',
        {"a/b/other": "", "link": Link("a/b"), "a/inc/v.h": 1, "inc/v.h": 3},
        {"a/inc/v.h": 2},
        ["-Ilink/../inc"],
    ),
    "beside a link": Scenario(
        '#include "lib.h"',
        {"a/lib.h": '#include "v.h"', "lib.h": Link("a/lib.h"), "v.h": 1, "a/v.h": 3},
        {"v.h": 2},
    ),
    "once through a link": Scenario(
        '#include "a/v.h"\n#include "b/v.h"',
        {"a/v.h": ONCE.format(1), "b": Link("a")},
        {"a/v.h": ONCE.format(2)},
    ),
    "once by an absolute path": outside(
        '#include "v.h"\n#include "@/p/v.h"', {"v.h": ONCE.format(1)}, {"v.h": ONCE.format(2)}
    ),
    "once in two files of one text": Scenario(
        '#include "a/all.h"\n#include "b/all.h"',
        {"a/all.h": UMBRELLA, "a/v.h": "", "b/all.h": UMBRELLA, "b/v.h": 1},
        {"b/v.h": 2},
    ),
    "once in a file like one outside": outside(
        '#include "@/o/all.h"\n#include "all.h"',
        {"../o/all.h": UMBRELLA, "../o/v.h": "", "all.h": UMBRELLA, "v.h": 1},
        {"v.h": 2},
    ),
    "link to its own folder": Scenario(
        '#include "v.h"', {"v.h": ONCE.format(1) + '\n#include "me/v.h"', "me": Link(".")}, {"v.h": 2}
    ),
    "dead branch": Scenario(
        '#if 0\n#include "wide.h"\n#include "loop.h"\n#endif\n#include "v.h"',
        {"wide.h": UTF16, "loop.h": Link("loop.h"), "v.h": 1},
        {"v.h": 2},
    ),
    "named like our scratch file": Scenario(
        BY_MACRO.format("../trace"), {"i/j/other": "", "i/trace": 1}, {"i/trace": 2}, ["-Ii/j"]
    ),
}
CUDA = {
    **ANY_LANGUAGE,
    "stringified": Scenario(STRINGIFIED, {"v.h": 1}, {"v.h": 2}, ["-DNAME=v"]),
    "has_include": Scenario(IF_PRESENT.format('"new.h"'), {}, {"new.h": ""}),
    "has_include gone": Scenario(
        IF_PRESENT.format("<old.h>").replace("#if ", "#if !"), {"i/old.h": ""}, {"i/old.h": None}, ["-Ii"]
    ),
    "has_include outside": outside(IF_PRESENT.format("<new.h>"), {}, {"../o/new.h": ""}, ["-I../o"]),
    "up from a missing folder": Scenario(
        '#include "v.h"\n#include <../v.h>',
        {"v.h": "", "a/b/x": "", "a/v.h": 1},
        {"a/v.h": 2},
        ["-Ino", "-Ia/b"],
    ),
    "-include": Scenario("", {"v.h": 1}, {"v.h": 2}, ["-include", "v.h"]),
    "-include searched": Scenario("", {"i/v.h": 1}, {"i/v.h": 2}, ["-Ii", "--pre-include=v.h"]),
    "-include outside": outside("", {"../o/v.h": 1}, {"../o/v.h": 2}, ["--pre-include", "@/o/v.h"]),
    "-isystem": Scenario("#include <v.h>", {"s/v.h": 1}, {"i/v.h": 2}, ["-isystem", "s", "-Ii"]),
    "options file": Scenario(
        "", {"a.rsp": "-optf b.rsp", "b.rsp": "-DV=1"}, {"b.rsp": "-DW \\\n -DV=2"}, ["@a.rsp"]
    ),
    "toolkit's name": Scenario("#include <mma.h>", {"i/mma.h": 1}, {"i/mma.h": 2}, ["-Ii"]),
    "over a toolkit header": Scenario(
        "#include <math_constants.h>\n#ifndef V\n#define V 1\n#endif", {}, {"i/math_constants.h": 2}, ["-Ii"]
    ),
}
HOSTED = {
    "-iquote": Scenario('#include "v.h"', {"q/v.h": 1, "i/v.h": 3}, {"q/v.h": 2}, ["-Ii", "-iquote", "q"]),
    "over a system header": outside(
        "#include <iso646.h>\n#ifndef V\n#define V 1\n#endif", {}, {"../o/iso646.h": 2}, ["-I../o"]
    ),
}
MODULE = "public static const int V = {};"
SLANG = {
    **{name: scenario for name, scenario in ANY_LANGUAGE.items() if not name.startswith("up from a link")},
    # In place too, Slang finds the header through the link, and then reads the one that `..` spells.
    "up from a link": Scenario(
        '#include "link/../v.h"', {"a/b/other": "", "link": Link("a/b"), "a/v.h": 3, "v.h": 1}, {"v.h": 2}
    ),
    "import by macro": Scenario(
        "#define M lib.my_v\nimport M;",
        {"lib/my-v.slang": MODULE.format(1)},
        {"lib/my-v.slang": MODULE.format(2)},
    ),
    "import by option": outside(
        "import M;", {"../o/m.slang": MODULE.format(1)}, {"m.slang": MODULE.format(2)}, ["-DM=m", "-I../o"]
    ),
}


VARIATIONS = {
    *(
        "macro",
        "shadow beside",
        "shadow removed",
        "outside includes inside",
        "has_include gone",
        "beside a link",
    ),
    *(
        "above the project",
        "retargeted outside",
        "-I up from a link",
        "link to its own folder",
        "-include searched",
    ),
    *("toolkit's name", "has_include outside", "through an empty folder"),
}


def check(builds, scenario):
    builds.write(scenario.files)
    builds.kernel(scenario.head, scenario.options)
    assert builds.value() == 1
    assert not builds.build().timings
    stored = load_run(builds.store, builds.run.id).case.kernel
    builds.write(scenario.edit)
    assert builds.value() == 2
    if scenario.is_stored and any(isinstance(content, Link) for content in scenario.files.values()):
        shutil.rmtree(builds.root)
        assert value_of(builds.build_kernel(stored, rebuild=True)) == 1


@on_compilers(
    CUDA,
    {
        "nvrtc": CUDA.keys() - VARIATIONS,
        "host": ("has_include", "toolkit's name", "once in two files of one text"),
        "clang": ("shadow in a new folder",),
        "nvcc": ("has_include outside",),
    },
)
def test_cuda_follows_an_edit(builds, compiler, scenario):
    builds.use(compiler)
    check(builds, CUDA[scenario])


@on_compilers(HOSTED, {"host": ("over a system header",), "clang": (), "nvcc": ()})
def test_a_hosted_compiler_follows_an_edit(builds, compiler, scenario):
    builds.use(compiler)
    check(builds, HOSTED[scenario])


@on_compilers(
    SLANG,
    {"slang": ("macro", "shadow outside", "once through a link", "import by macro", "import by option")},
)
def test_slang_follows_an_edit(builds, compiler, scenario):
    builds.use(compiler)
    check(builds, SLANG[scenario])


@pytest.mark.parametrize("name", ["v.h", "../o/v.h"])
def test_an_edit_that_keeps_size_and_time_is_noticed(builds, name):
    builds.write({name: 1})
    builds.kernel('#include "v.h"', ["-I../o"])
    before = (builds.root / name).stat()
    assert builds.value() == 1
    builds.write({name: 2})
    os.utime(builds.root / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert builds.value() == 2


def test_what_is_remembered_of_a_settled_file_ends_with_an_edit(tmp_path, monkeypatch):
    monkeypatch.setattr(probes, "_SETTLED_NS", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (path := tmp_path / "compiler").write_bytes(bytes(1 << 20))
    before, asked = path.stat(), probes.encode_probes([f"f{path}"])
    first = probes.current_digest(asked, "first batch")
    assert probes.current_digest(asked, "second batch") == first
    time.sleep(0.02)  # a tick of the file system's clock
    path.write_bytes(b"x" * (1 << 20))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert probes.current_digest(asked, "third batch") != first


def test_identical_sources_in_two_folders_keep_their_own_headers(builds):
    for folder, value in (("a", 1), ("b", 2)):
        builds.kernel(BY_MACRO.format("v.h"), folder=folder)
        builds.write({f"{folder}/v.h": value})
    assert [builds.value(folder) for folder in "abab"] == [1, 2, 1, 2]


def test_gcc_takes_two_copies_of_a_library_for_one_until_they_differ(builds):
    builds.use("host")
    builds.kernel('#include "a/all.h"\n#include "b/all.h"')
    builds.write({"a/all.h": UMBRELLA, "b/all.h": UMBRELLA, "a/v.h": ONCE.format(1), "b/v.h": ONCE.format(1)})
    assert builds.value() == 1
    builds.write({"b/v.h": ONCE.format(2)})
    with pytest.raises(CaseError, match="redefinition"):
        builds.build()


def test_a_copy_of_the_project_shares_builds_until_it_differs(builds):
    builds.kernel(BY_MACRO.format("v.h"))
    builds.write({"v.h": 1})
    original = builds.build()
    builds.root = shutil.copytree(builds.root, builds.folder / "copy")
    assert builds.build().key == original.key
    builds.write({"v.h": 2})
    assert builds.value() == 2


def test_the_hash_has_a_header_that_a_macro_names_and_none_from_outside(builds):
    builds.kernel(BY_MACRO.format("v.h") + "\n#include <o.h>", ["-I../o"])
    builds.write({"v.h": 1, "../o/o.h": ""})
    first = builds.build().kernel.hash
    builds.write({"../o/o.h": "// edited"})
    assert builds.build().kernel.hash == first
    builds.write({"v.h": 2})
    assert builds.build().kernel.hash != first


def test_explain_names_a_header_outside_the_project(builds):
    builds.kernel("#include <o.h>", ["-I../o"])
    runs = []
    for value in (1, 8):
        builds.write({"../o/o.h": value})
        builds.build()
        runs.append(builds.run)
    assert conclusion(layers(*runs)) == "headers outside the project changed"


def test_a_goldens_folder_gets_no_path_of_the_machine(builds):
    builds.kernel("#include <cuda_fp16.h>\n#define V 1")
    builds.build()
    assert b"dependencies" not in encode(snapshot_of(load_batch(builds.store), builds.run))[0]


@pytest.mark.parametrize("scenario", ["up from a link", "-isystem"])
def test_a_written_case_builds_as_the_original(builds, scenario):
    builds.write(CUDA[scenario].files)
    builds.kernel(CUDA[scenario].head, CUDA[scenario].options)
    builds.build()
    builds.root = builds.folder / "repro"
    write_case(builds.run.case, builds.root, "k")
    assert builds.value() == 1


@pytest.mark.parametrize("links", [{"../out": "k.cu"}, {"in": "../.."}, {"in": "/etc"}])
def test_a_stored_link_cannot_lead_outside(builds, links):
    builds.kernel("#define V 1")
    with pytest.raises(CaseError, match="leads outside"):
        builds.build_kernel(replace(builds.build().kernel, links=links))


def test_a_rebuild_is_compiled_stored_and_used_later(builds):
    builds.kernel("#define V 1")
    first, rebuilt, later = builds.build(), builds.build(rebuild=True), builds.build()
    assert rebuilt.timings
    assert rebuilt.key != first.key
    assert later.key == rebuilt.key


def test_a_misspelt_entry_gets_a_hint_and_one_in_a_hidden_header_does_not(builds):
    builds.kernel("#define V 1\n" + BY_MACRO.format("h.h"))
    builds.write({"h.h": "__global__ void hidden(int* y) {}"})
    case = builds.root / "k.case.toml"
    case.write_text(case.read_text().replace('"k"', '"hidden"'))
    assert builds.value() == 1
    case.write_text(case.read_text().replace('"hidden"', '"hiden"'))
    with pytest.raises(CaseError, match=r"Did you mean.*hidden"):
        builds.build()


def test_a_library_that_the_host_stands_in_for_is_not_compiled(builds):
    builds.use("host")
    builds.kernel("#include <cutlass/cutlass.h>\n#define V 1", ["-Ivendor"])
    builds.write({"vendor/cutlass/cutlass.h": "#error only for a GPU"})
    assert builds.value() == 1


def test_a_live_utf16_header_is_named(builds):
    builds.use("host")
    builds.kernel('#include "wide.h"')
    builds.write({"wide.h": UTF16})
    with pytest.raises(CaseError, match=r"wide\.h contains NUL bytes"):
        builds.build()


def test_the_environment_of_a_warm_process_is_followed(builds, monkeypatch):
    builds.kernel("#ifndef V\n#define V 1\n#endif")
    assert builds.value() == 1
    monkeypatch.setenv("NVRTC_APPEND_FLAGS", "-DV=2")
    assert builds.build().timings


def test_a_replaced_library_is_loaded_anew(builds):
    builds.use("slang")
    usual = library._usual_path()
    for helper in usual.parent.glob("libslang-glsl*"):
        (builds.folder / helper.name).symlink_to(helper)
    builds.spec = ToolchainSpec("slangc", shutil.copy(usual, builds.folder))
    builds.kernel("#define V 1")
    first = builds.build()
    with open(shutil.copy(builds.spec.path, builds.folder / "new"), "ab") as file:  # noqa: PTH123
        file.write(b"rebuilt")
    (builds.folder / "new").replace(builds.spec.path)
    assert builds.build().build.toolchain != first.build.toolchain


def test_two_host_compilers_serve_one_batch(builds):
    builds.use("host")
    builds.kernel("#ifndef V\n#define V 1\n#endif")
    kernel, specs = builds.build().kernel, [None, ToolchainSpec("host", "c++", ("-DV=2",))]
    with warm_machine(1) as machine:
        builder, tree = Builder(machine, builds.store), SourceTree(builds.root)
        found = filter(
            None, drive([builder.build(kernel, builds.target, 60, tree, spec) for spec in specs], 2)
        )
        values = {"-DV=2" in built.build.toolchain: value_of(built) for built in found}
    assert values == {False: 1, True: 2}


def test_cpath_is_searched_and_stored_where_it_is_in_the_project(builds, monkeypatch):
    builds.use("host")
    builds.kernel(BY_MACRO.format("v.h"), ["-isystem", "later"])
    builds.write({"inc/v.h": 1, "later/v.h": 2})
    monkeypatch.chdir(builds.root / "inc")
    monkeypatch.setenv("CPATH", ":")  # an empty entry is the current folder
    built = builds.build()
    assert value_of(built) == 1
    assert "inc/v.h" in built.kernel.files


def test_a_written_case_keeps_the_place_of_a_variables_folders(builds, monkeypatch):
    builds.kernel("#include <v.h>", ["-isystem", "first"])
    builds.write({"first/v.h": 1, "later/v.h": 2})
    with monkeypatch.context() as patch:
        patch.setenv("CPLUS_INCLUDE_PATH", str(builds.root / "later"))
        (case,) = read_cases(builds.root / "k.case.toml", ReadContext(builds.root, builds.device))
    builds.root = builds.folder / "repro"
    write_case(case, builds.root, "k")
    assert builds.value() == 1


def test_the_paths_in_cxx_count_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "here.h").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CXX", "bin/cc -Iinc -isystem /sys -include here.h -include sought.h -O2")
    with Machine(1) as machine:
        command = machine.host.submit(os.getenv, "CXX").result()
    assert (
        command
        == f"{tmp_path}/bin/cc -I{tmp_path}/inc -isystem /sys -include {tmp_path}/here.h -include sought.h -O2"
    )


def test_a_run_that_does_not_compile_keeps_the_header_at_fault(project):
    project.add_scale()
    project.edit("scale.cu", "__global__", BY_MACRO.format("v.h") + "\n__global__")
    project.write("v.h", "#error on purpose")
    assert "on purpose" in project.cli("replay", project.run().only["id"], "--rebuild").output


def test_without_a_trace_builds_work_and_are_not_reused(builds, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(builds.folder / "cache"))
    monkeypatch.setenv("PATH", str(builds.folder))  # no C compiler
    monkeypatch.delenv("CXX", raising=False)
    builds.kernel(BY_MACRO.format("v.h"))
    builds.write({"v.h": 1})
    assert builds.value() == 1
    assert builds.build().timings
    with warm_machine(1) as machine:
        assert "not cached, since no C compiler" in str(
            machine.toolchain("cuda", "cuda", builds.spec).result()
        )
