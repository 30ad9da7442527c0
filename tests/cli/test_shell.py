"""`step` runs a bash script's own functions once."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest
from conftest import wait_until

pytestmark = pytest.mark.sqlite_only


def write(script):
    Path("script.sh").write_text(f'set -euo pipefail\neval "$(agentmem shell)"\n{script}\n')


def bash(script, *arguments, expect=0, **environment):
    write(script)
    done = subprocess.run(
        ["bash", "script.sh", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | environment,
    )
    assert done.returncode == expect, done
    return os.fsdecode(done.stderr if expect else done.stdout)


@pytest.mark.parametrize("compatibility", ["", "3.2"])
def test_a_function_sees_what_it_would_see_if_it_were_called_directly(compatibility):
    script = r"""
text=$'two\nlines "q" \'s\' \\ $x `y` \377\n'; empty=; list=(a 'b c' '' $'d\ne'); sparse=([7]=x)
export OUTER=1; readonly FIXED=2; declare -i sum=3; declare -A map=(['k ]1']=v) later; none=()
IFS=:; shopt -s nullglob extglob
helper() { case $1 in +([0-9])) echo digits ;; esac; }
show() {
  local mine=1; sum+=1; later[a]=1; later[b]=2
  printf '<%s>' "$text" "$empty" "${list[*]}" "${!sparse[@]}" $OUTER $FIXED $sum "${map['k ]1']}"
  printf '<%s>' ${#later[@]} ${#none[@]} no-such-* "$@" "$0" "${BASH_SOURCE[0]}" "${around}"
  env | grep -c '^text=' || helper 12
  cat <<END
a "$FIXED"
END
}
main() { local around=caller; $1 show 'x y' '' $'z\n'; }
direct() { "$@"; }
as_step() { step a -- "$@"; }
main $1"""
    expected = bash(script, "direct")
    assert "digits" in expected
    assert [bash(script, "as_step", BASH_COMPAT=compatibility) for _ in range(2)] == [expected] * 2


def test_errors_stop_a_function_even_under_if(cli):
    script = """set +eo pipefail
f() { false | cat; touch went-on; }
if step a -- f; then echo done; else echo failed $?; fi"""
    assert bash(script) == "failed 1\n"
    assert not Path("went-on").exists()
    assert cli.json("show", "a")["status"] == "failed"


@pytest.mark.parametrize("ending", [":", "exit 0", "trap 'echo bye >&2' EXIT"])
def test_variables_are_handed_back_on_a_skip_too(ending):
    script = rf"""GONE=1; OTHER=mine
f() {{ echo x >> ran; V=$'it\'s\n$(no) \377'; LIST=(a 'b c'); unset GONE; OTHER=f; {ending}; }}
step a --sets V --sets=LIST --sets GONE -- f
printf '<%s>' "$V" "${{LIST[@]}}" "${{GONE-unset}}" $OTHER"""
    assert [bash(script) for _ in range(2)] == ["<it's\n$(no) \udcff><a><b c><unset><mine>"] * 2
    assert Path("ran").read_text() == "x\n"


def test_a_step_that_was_settled_without_its_variable_stops_the_script(cli):
    script = "f() { kill -9 $$; }; step a --sets URL -- f; echo $URL"
    bash(script, expect=137)
    cli("settle", "a", "--done")
    assert """--data '{"URL": "VALUE"}'""" in bash(script, expect=75)
    cli("settle", "a", "--done", "--data", '{"URL": "https://x"}')
    assert bash(script) == "https://x\n"


def test_a_check_may_be_a_function_and_set_the_variable():
    script = """URL=; name=found
exists() { URL=$name; }; upload() { touch ran; }
step a --check exists --sets URL -- upload; echo $URL"""
    assert bash(script) == "found\n"
    assert not Path("ran").exists()


def test_the_variables_that_a_function_or_its_helpers_read_count():
    script = "target=$1; helper() { echo $target; }; f() { helper; }; step a -- f"
    assert bash(script, "staging") == "staging\n"
    assert "the variable target has another value" in bash(script, "production", expect=75)


def test_variables_that_a_function_only_uses_for_itself_do_not_count():
    script = r"""file=$1 i=$1 line=$1 out=$1 word=$1 RED=$2
f() {
  local file; file=x; out=y
  for i in 1; do echo "$RED$i $file $out word"; done
  echo z | while IFS= read -r line; do echo $line; done
}
step a -- f"""
    assert bash(script, "one", "") == bash(script, "two", "\033[31m") == "1 x y word\nz\n"


def test_an_edited_function_runs_again_only_if_it_is_idempotent():
    script = "helper() { echo TEXT; }; f() { helper; }; step a -- f; step b --idempotent -- f"
    assert bash(script.replace("TEXT", "old")) == "old\nold\n"
    assert bash(script.replace("TEXT", "new")) == "old\nnew\n"


def test_steps_nest_and_leave_the_scripts_stdin_descriptors_and_jobs_alone(cli):
    script = """inner() { echo "$1" >&9; }; outer() { step inner -- inner "$1"; }
true & job=$!
exec 9> got
printf 'a\nb\n' > list
while read -r x; do step "item/$x" -- outer "$x"; done < list
step program -- echo plain
[ $! = $job ]"""
    assert bash(script) == "plain\n"
    assert Path("got").read_text() == "a\nb\n"
    cli("done", "item/b/inner")


def test_no_value_shows_in_a_process_list_or_lies_in_a_file():
    write("""hidden=$(echo tanger)ine
mkfifo go
f() { : > began; read -r _ < go; [ "$hidden" = "$1" ]; }
step a -- f "$hidden" """)
    with subprocess.Popen(["bash", "script.sh"], stdin=subprocess.DEVNULL) as script:
        wait_until(Path("began").exists)
        lines = [
            " ".join(each.as_dict(["cmdline"])["cmdline"] or ())
            for each in psutil.Process(script.pid).children(recursive=True)
        ]
        files = [path for path in Path(".agentmem/local").iterdir() if "shadow" not in path.name]
        Path("go").write_text("\n")
    assert script.returncode == 0
    assert any("--state" in line for line in lines)
    assert not any("tangerine" in line for line in lines)
    assert not any(b"tangerine" in path.read_bytes() for path in files if path.exists())


def test_wrong_use_is_refused(cli):
    assert "agentmem shell" in cli("step", "a", "--", "f", expect=2).stderr
    assert "--sets" in bash("f() { :; }; step a --sets 'x;y' -- f", expect=2)
    assert "--sets" in bash("step a --sets V -- true", expect=2)
    assert "--bogus" in bash("f() { :; }; step a --bogus -- f", expect=2)
