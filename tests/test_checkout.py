"""A revision is built with its own files. V is 1 there, and 2 in the work tree."""

import shutil
import subprocess

import pytest
from fixtures.builds import Link, value_of

from goldendb.checkout import checked_out
from goldendb.model.errors import CaseError, UsageError
from goldendb.project import Project, Settings

BY_MACRO = '#define NAME "{}"\n#include NAME'


def git(folder, *arguments):
    settings = [
        "user.name=t",
        "user.email=t@example.org",
        "protocol.file.allow=always",
        "commit.gpgsign=false",
    ]
    command = ["git", "-C", folder, *(word for setting in settings for word in ("-c", setting)), *arguments]
    subprocess.run(command, check=True, capture_output=True)


def commit(folder):
    for command in (["init"], ["add", "-A"], ["commit", "-m", "c"]):
        git(folder, *command)


def at_head(builds):
    with checked_out(Project(builds.root, Settings()), "HEAD") as checkout:
        return value_of(builds.build(checkout=checkout))


@pytest.mark.parametrize(
    ("head", "options", "links"),
    [
        ('#include "v.h"', ["-I@/p/inc"], {}),
        ("#include <v.h>", ["-isystem", "@/p/inc"], {}),
        ("", ["-include", "@/p/inc/v.h"], {}),
        (BY_MACRO.format("v.h"), [], {"v.h": Link("@/p/inc/v.h")}),
        ('#include "v.h"', ["-I../alias"], {"../alias": Link("p/inc")}),
        ('#include "../p/inc/v.h"', [], {}),
    ],
)
def test_a_path_into_the_work_tree_means_the_revisions_file(builds, head, options, links):
    builds.write({"inc/v.h": 1, **links})
    builds.kernel(head, options)
    commit(builds.root)
    builds.write({"inc/v.h": 2})
    assert builds.value() == 2
    assert at_head(builds) == 1


def test_cpath_means_the_revisions_folder(builds, monkeypatch):
    builds.use("host")
    monkeypatch.setenv("CPATH", f"{builds.root}/inc")
    builds.write({"inc/v.h": 1})
    builds.kernel("#include <iso646.h>\n#include <v.h>")
    commit(builds.root)
    builds.write({"inc/v.h": 2, "inc/iso646.h": "#error only in the work tree"})
    assert at_head(builds) == 1


def test_a_project_in_a_subfolder_gets_the_revisions_neighbours(builds):
    builds.write({"../inc/v.h": 1, "../.gitignore": "builds.db*"})
    builds.kernel("#include <v.h>", ["-I../inc"])
    commit(builds.folder)
    assert "inc/v.h" in builds.build().kernel.files
    builds.write({"../inc/v.h": 2})
    assert at_head(builds) == 1


def test_paths_that_leave_the_repository_find_the_real_files(builds):
    builds.write({"../a.h": "#define A 1", "../o/b.h": "#define V A", "../flags": "-I../o"})
    builds.kernel('#include "../a.h"\n#include <b.h>', ["@../flags"])
    commit(builds.root)
    assert at_head(builds) == 1


def test_an_absolute_include_of_an_edited_file_is_refused(builds):
    builds.write({"v.h": 1})
    builds.kernel('#include "@/p/v.h"')
    commit(builds.root)
    assert at_head(builds) == 1
    builds.write({"v.h": 2})
    assert builds.value() == 2  # the revision's kernel is the same, and so is offered this build
    with pytest.raises(CaseError, match=r"v\.h in the work tree, which differs at HEAD"):
        at_head(builds)


def test_an_ignored_header_is_todays_and_an_untracked_one_is_absent(builds):
    builds.write({".gitignore": "gen/"})
    builds.kernel('#include "v.h"', ["-Igen"])
    commit(builds.root)
    builds.write({"gen/v.h": 1, "v.h": 2})
    with checked_out(Project(builds.root, Settings()), "HEAD") as checkout:
        built = builds.build(checkout=checkout)
        assert checkout.borrowed(builds.run) == ["gen/v.h"]
    assert value_of(built) == 1


@pytest.mark.parametrize(
    ("head", "options", "name", "content"),
    [("", ["@gen/flags"], "gen/flags", "-DV=1"), ('#include "@/p/gen/v.h"', [], "gen/v.h", 1)],
)
@pytest.mark.parametrize("is_ignored", [True, False])
def test_whatever_a_build_takes_from_today_is_named(builds, head, options, name, content, is_ignored):
    builds.write({".gitignore": "gen/" * is_ignored})
    builds.kernel(head, options)
    commit(builds.root)
    builds.write({name: content})
    with checked_out(Project(builds.root, Settings()), "HEAD") as checkout:
        if options and not is_ignored:
            with pytest.raises(CaseError, match="cannot read flags"):
                builds.build(checkout=checkout)
        else:
            builds.build(checkout=checkout)
            assert checkout.borrowed(builds.run) == [name]


def test_an_ignored_file_is_there_and_never_hides_the_revisions(builds):
    builds.write({"gen/old": "then", "moved": Link("../elsewhere"), "../elsewhere/other": ""})
    commit(builds.root)
    git(builds.root, "rm", "-rq", "gen", "moved")
    builds.write(
        {".gitignore": "gen/\n*.npy", "gen/old": "now", "gen/new": "now", "moved/x.npy": "", "moved/y": ""}
    )
    with checked_out(Project(builds.root, Settings()), "HEAD") as checkout:
        assert [(checkout.root / "gen" / name).read_text() for name in ("old", "new")] == ["then\n", "now\n"]
    assert not (builds.folder / "elsewhere/x.npy").is_symlink()


def test_a_case_behind_an_ignored_link_is_the_revisions(builds):
    builds.write({".gitignore": "build/", "build/tests": Link("../real")})
    builds.kernel("", ["-DV=1"], "real")
    commit(builds.root)
    builds.kernel("", ["-DV=2"], "real")
    with checked_out(Project(builds.root, Settings()), "HEAD") as checkout:
        assert builds.value("build/tests", checkout=checkout) == 1


def test_a_missing_repository_is_not_taken_for_a_missing_revision(builds):
    with pytest.raises(UsageError, match="is not in a git repository"):
        at_head(builds)


def test_a_hook_finds_a_project_in_a_subfolder(builds, monkeypatch):
    builds.write({"../.gitignore": "builds.db*"})
    builds.kernel("#define V 1")
    commit(builds.folder)
    monkeypatch.setenv("GIT_DIR", str(builds.folder / ".git"))
    assert at_head(builds) == 1


def test_a_run_names_the_ignored_header_that_both_sides_share(project):
    project.add_scale()
    project.edit("scale.cu", "__global__", '#include "made.h"\n__global__')
    project.write(".gitignore", "made.h")
    project.write("made.h", "")
    commit(project.root)
    assert "git does not track made.h" in project.run("--against", "HEAD").output


@pytest.fixture
def nested(builds):
    """The submodule `lib` has the submodule `deep`, which has v.h."""
    builds.write({"../deep/v.h": 1, "../lib/lib.h": '#include "deep/v.h"'})
    builds.kernel('#include "lib/lib.h"')
    commit(builds.folder / "deep")
    for folder, name in ((builds.folder / "lib", "deep"), (builds.root, "lib")):
        git(folder, "init")
        git(folder, "submodule", "add", f"../{name}")
        commit(folder)
    git(builds.root, "submodule", "update", "--init", "--recursive")
    return builds


def test_submodules_are_at_their_recorded_commits(nested):
    nested.write({"lib/deep/v.h": 2})
    commit(nested.root / "lib/deep")
    assert at_head(nested) == 1
    git(nested.root, "rm", "-f", "lib")
    assert at_head(nested) == 1


def test_an_absent_submodule_matters_only_if_it_is_needed(nested):
    git(nested.root, "submodule", "deinit", "-f", "lib")
    shutil.rmtree(nested.root / ".git/modules")
    with pytest.raises(CaseError, match="the submodule lib is needed"):
        at_head(nested)
    nested.kernel("#include <cuda_fp16.h>\n#define V 1", ["-Ilib"])
    commit(nested.root)
    assert at_head(nested) == 1
