"""Which command lines and tools count as outward, and when two of them are the same."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentmem.integrations.agents.outward.calls import actions_in_line, actions_in_tool_call
from agentmem.integrations.agents.shell_lines import commands_in

pytestmark = pytest.mark.sqlite_only

HARMLESS = r"""
git push -u origin HEAD --force-with-lease --tags
git commit -m "docs: run gh pr create; npm publish"
git commit -m "$(cat <<'EOF'⏎Don't (yet)⏎gh pr create --fill⏎npm publish⏎EOF⏎)" && git push
git log --grep send-email
git send-email --dry-run 0001.patch
cat > release.sh <<EOF⏎npm publish⏎gh release create v1⏎EOF
echo gh pr create # && npm publish
echo '$(npm publish)' "\$(npm publish)"
grep -rn "npm publish" . | grep mail
gh pr list --search create
gh pr view 12 --comments
gh pr checks --watch
gh pr create --help
gh pr create -h
gh help pr create
gh pr create --dry-run --fill
gh pr create --web
gh pr edit 12 --body new
gh pr comment 12 --edit-last --body new
gh issue list --label create
gh release view v1.0
gh release download v1.0
gh run rerun 7
gh api repos/acme/shop/pulls/12/comments --paginate
gh api -X GET search/issues -f q=bug
gh api --method=get repos/acme/shop/issues -f state=open
gh api graphql -f query='query { viewer { login } }'
gh api -X PATCH repos/acme/shop/issues/3 -f title=x
glab mr list
npm test -- publish
npm run publish:check
npm run build && npm pack
npm view shop version
npm help publish
npm publish --dry-run
npm install publish
npm_config_dry_run=true npm publish
gh issue close 5
echo q | mail
yarn test publish
pnpm -r build
cargo test publish
cargo publish -n
cargo build --release
dotnet publish -c Release
./gradlew build publishToMavenLocal
mvn -q clean verify
twine check dist/*
uv run pytest -k publish tests/test_mail.py
uv build
poetry build
hatch run publish-check
gem build shop.gemspec
docker push shop:latest
make test mail
which mail gh
command -v sendmail -t
man mail
mail -H
sendmail -bp
curl -s https://api.github.com/repos/acme/shop/issues
curl -G https://api.github.com/search/issues -d q=bug
curl -X POST localhost:8000/messages/send -d '{"n": 1}'
curl -d '{"query": "{ viewer { login } }"}' https://api.github.com/graphql
aws ses list-identities
aws ses send-email help
bash -n <<< 'npm publish'
python - <<'PY'⏎print("a"); mail -s x a@example.com⏎PY
"""

# On each line, the commands are the same action. Those of different lines are not.
ACTIONS = r"""
gh pr create --fill ≡ gh pr create -t "Other words" -b "$(cat <<'EOF'⏎It's (new)⏎EOF⏎)" 2>&1 | tail -3 ≡ git push && GH_PAGER= /usr/bin/gh pr new -B main -H me:topic ≡ URL=$(gh pr create -R acme/shop) ≡ bash -lc 'cd web && gh pr create --head "$(git branch --show-current)"' ≡ gh api repos/{owner}/{repo}/pulls -f head=topic -f base=main ≡ if true; then timeout 30 gh pr create; fi
gh pr create --head=other ≡ git switch -c other && gh pr create ≡ B=other; gh pr create \⏎ --head "$B"
gh pr create --repo acme/docs
glab mr create -s first -b main
glab mr create -s first -b stable
gh release create v1.0 --notes one ≡ gh release create -t "v2.0" --notes-file x v1.0 dist/* ≡ curl -X POST https://api.github.com/repos/acme/shop/releases -d '{"tag_name": "v1.0"}'
gh release create v1.1
gh issue create -t "Login fails" -b one ≡ gh issue create --title='login  fails' --body two
gh issue create -t "Logout fails"
gh pr comment 12 -b "Looks good" ≡ gh issue comment https://github.com/acme/shop/pull/12 -F body.txt ≡ gh api repos/acme/shop/issues/12/comments -f body='Looks good'
gh pr comment 12 -b "One more thing"
gh pr comment 13 -b "Looks good"
for n in 1 2; do gh issue comment $n -b stale; done
for n in 3 4; do gh issue comment $n -b stale; done
echo 1 2 | xargs -n1 gh issue comment -b stale
echo 3 4 | xargs -n1 gh issue comment -b stale
npm publish ≡ npm test && npm publish --access public --otp 123456 ≡ pnpm publish ≡ yarn npm publish ≡ npm publish shop-1.4.0.tgz
cd web && npm publish ≡ npm publish web ≡ npm --prefix web publish
npm publish shop-1.5.0.tgz
npm publish --registry https://npm.example.com
npm version patch && npm publish
twine upload dist/* ≡ python -m build && python3 -m twine upload dist/*.whl ≡ uv publish ≡ poetry publish --build ≡ uvx twine upload -u me -p pw dist/*
twine upload -r testpypi dist/*
cargo publish ≡ cargo +stable publish --locked
gem push shop-3.0.gem
dotnet nuget push Shop.4.0.1.nupkg
echo hi | mail -s Hello ann@example.com ≡ date; echo hi | mail -s "Hello" ann@example.com
echo bye | mail -s Hello ann@example.com
echo hi | mail -s Hello bob@example.com
sendmail -t <<EOF⏎To: ann@example.com⏎EOF
git send-email --to list@example.com 0001.patch
aws --region eu ses send-email --to ann@example.com
curl -d '{"text": "out"}' https://hooks.slack.com/services/T/B/x ≡ curl -sS -X POST https://hooks.slack.com/services/T/B/x --data '{"text": "out"}'
curl -d '{"text": "in"}' "$SLACK_WEBHOOK_URL"
"""  # noqa: E501


def lines(table):
    return [line.replace("⏎", "\n") for line in table.strip().split("\n")]


def same(one, other):
    shared = one.details.keys() & other.details.keys()
    return one.target == other.target and all(one.details[k] == other.details[k] for k in shared)


@pytest.fixture
def shop(project):
    setup = "git init -qb topic && git remote add origin git@github.com:me/shop.git; mkdir web dist"
    subprocess.run(setup, shell=True, check=True)
    for name, text in {
        "package.json": '\ufeff{"name": "shop", "version": "1.4.0"}',
        "web/package.json": '{"name": "web", "version": "1.4.0"}',
        "pyproject.toml": '[project]\r\nname = "Shop.Tools"\r\nversion = "2.0"\r\n',
        "dist/shop_tools-2.0-py3-none-any.whl": "",
        "Cargo.toml": '[package]\nname = "shop-rs"\nversion = "0.3.1"\n',
        "body.txt": "Looks good\n",
    }.items():
        Path(name).write_text(text, newline="")
    return str(project)


def test_reads_tests_builds_and_pushes_are_not_outward(shop):
    assert [line for line in lines(HARMLESS) if actions_in_line(line, shop, [])] == []


def test_actions_are_matched_by_their_target(shop):
    found = [
        (number, line, actions_in_line(line, shop, []))
        for number, group in enumerate(lines(ACTIONS))
        for line in group.split(" ≡ ")
    ]
    assert [line for _, line, actions in found if len(actions) != 1] == []
    for number, line, (action,) in found:
        for other_number, other_line, (other,) in found:
            assert same(action, other) == (number == other_number), (line, other_line)


def test_a_projects_own_patterns(shop):
    added = ["# deploys", "make deploy*", "./scripts/notify.sh", "", "mcp__crm__*"]
    for line in ("make -C web deploy-prod", "bash scripts/notify.sh all", "X=1 ./notify.sh"):
        assert actions_in_line(line, shop, added) and not actions_in_line(line, shop, [])
    for line in ("make test", "cat scripts/notify.sh", "make deploy --dry-run", "deploys"):
        assert not actions_in_line(line, shop, added)
    assert actions_in_line("bash -x scripts/notify.sh", shop, added)
    assert actions_in_line("python3 -u scripts/send.py", shop, ["scripts/send.py"])
    assert actions_in_line("python3 scripts/send.py", shop, ["python3 scripts/send.py"])
    assert not actions_in_line("bash -n scripts/notify.sh", shop, added)
    assert actions_in_tool_call("mcp__crm__bill", {}, added)


def test_tools_that_send_or_create():
    outward = """slack__slack_post_message gmail__send_email linear__createIssue x__publish
        github__add_issue_comment notion__notion-create-pages slack__conversations_add_message"""
    harmless = """slack__get_post github__list_issues github__get_issue_comments blog__update_post
        fs__create_directory playwright__browser_tab_create agentmem__checkpoint ci__create_build
        db__send_query tmux__send_keys github__push_files github__issue_write crm__search_sent"""
    assert [t for t in outward.split() if not actions_in_tool_call(f"mcp__{t}", {}, [])] == []
    assert [t for t in harmless.split() if actions_in_tool_call(f"mcp__{t}", {}, [])] == []
    assert actions_in_tool_call("mcp__linear__save_issue", {"title": "Bug"}, [])
    assert not actions_in_tool_call("mcp__linear__save_issue", {"id": "A-1"}, [])
    assert not actions_in_tool_call("mcp__ai__create_embedding", {}, [])
    assert not actions_in_tool_call("mcp__http__send_request", {"method": "GET"}, [])
    assert actions_in_tool_call("mcp__github__issue_write", {"method": "create"}, [])


def test_a_tool_and_a_command_open_the_same_pull_request(shop):
    arguments = {"owner": "acme", "repo": "shop", "head": "topic", "base": "main", "title": "A"}
    (by_tool,) = actions_in_tool_call("mcp__github__create_pull_request", arguments, [])
    assert same(by_tool, *actions_in_line("gh pr create --fill", shop, []))


pieces = "gh pr create npm publish mail -s cd curl -d sh -c eval xargs timeout git switch a=b $a 2"
syntax = ["'", '"', "`", "$(", "$'", "(", ")", "<<", "<", ">", "|", "&&", ";", "\n", "\\", "#", " "]


@given(st.lists(st.sampled_from([f"{word} " for word in pieces.split()] + syntax), max_size=25))
def test_any_line_can_be_read(parts):
    assert all(action.summary for action in actions_in_line("".join(parts), "/nowhere", []))


def test_what_is_nested_too_deep_goes_unseen():
    assert commands_in("$(" * 10 + "ls")[0].words == ["ls"]
    assert ["ls"] not in [c.words for c in commands_in("$(" * 5000 + "ls")]
