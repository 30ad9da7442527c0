"""The real Claude Code and Codex, as `.ci/install-agents` installs them, with no way out.

Each run has a network namespace that holds only the scripted model, an empty environment, a
home folder of its own, a dummy key, and telemetry and updates switched off.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from scripted_model import PORT

INSTALLED = os.environ.get("TEST_AGENTS_DIR")
UNSHARE = ["unshare", "-n"] if os.getuid() == 0 else ["unshare", "-rn"]

CODEX_CONFIG = f"""\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
model_auto_compact_token_limit = 50000
analytics.enabled = false
feedback.enabled = false
# The sandbox mounts an empty .git in each folder that it may write to, and a kill leaves it there.
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:{PORT}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
"""


class Client:
    def __init__(self, home):
        self.home = home
        self.programs = home / "bin"  # a test puts its stand-ins here, such as `gh`
        self.programs.mkdir(parents=True)
        (home / "tmp").mkdir()
        path = [self.programs, Path(sys.executable).parent, f"{INSTALLED}/bin", "/usr/bin", "/bin"]
        self.environment = {
            "HOME": home,
            "PATH": os.pathsep.join(map(str, path)),
            "TMPDIR": home / "tmp",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "AGENTMEM_MODEL": "off",
        }

    def run(self, command, turns, cwd):
        """Returns the requests that reached the model."""
        plan, requests = self.home / "plan.json", self.home / "requests.json"
        plan.write_text(json.dumps({"command": command, "turns": turns, "requests": str(requests)}))
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        model = [sys.executable, Path(__file__).with_name("scripted_model.py"), plan]
        done = subprocess.run(
            [*UNSHARE, "env", "-i", *variables, *model],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=cwd,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        self.output = done.stdout + done.stderr
        return json.loads(requests.read_text())


class ClaudeCode(Client):
    name = "claude-code"

    def __init__(self, home):
        super().__init__(home)
        self.environment |= {
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}",
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
        }

    def talk(self, prompt, *turns, options=(), allowed="Bash,Write,Agent,mcp__agentmem", cwd=None):
        permissions = ["--permission-mode", "default", "--allowedTools", allowed]
        return self.run(["claude", "-p", prompt, *options, *permissions], turns, cwd)

    def write(self, name):
        return {"tool": "Write", "input": {"file_path": os.path.abspath(name), "content": "new"}}

    def delegate(self, task):
        given = {"description": "A part", "prompt": task, "subagent_type": "general-purpose"}
        return {"tool": "Agent", "input": given}

    def decline(self, command):
        """A conversation in which the command is asked for and not allowed."""
        self.talk("Try it", {"shell": command}, allowed="Write")

    def add_mcp_server(self):
        server = {"command": "agentmem", "args": ["mcp"]}
        Path(".mcp.json").write_text(json.dumps({"mcpServers": {"agentmem": server}}))

    def mcp(self, tool, /, **arguments):
        return {"tool": f"mcp__agentmem__{tool}", "input": arguments}


class Codex(Client):
    name = "codex"

    def __init__(self, home):
        super().__init__(home)
        self.environment["SCRIPTED_KEY"] = "dummy"
        (home / ".codex").mkdir()
        self.more_config = ""

    def talk(self, prompt, *turns, options=(), cwd=None):
        config = [CODEX_CONFIG, *trust_in(Path.cwd()), self.more_config]
        (self.home / ".codex/config.toml").write_text("\n".join(config))
        command = ["codex", "exec", "--sandbox", "workspace-write", *options, prompt]
        return self.run(command, turns, cwd)

    def write(self, name):
        patch = f"*** Begin Patch\n*** Add File: {name}\n+new\n*** End Patch"
        return {"shell": f"apply_patch <<'EOF'\n{patch}\nEOF"}

    def delegate(self, task):
        return {"tool": "spawn_agent", "namespace": "multi_agent_v1", "input": {"message": task}}

    def decline(self, command):
        """`codex exec` has nobody to ask, so it declines whatever needs an approval."""
        given = {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "x"}
        self.talk("Try it", {"tool": "exec_command", "input": given})

    def add_mcp_server(self):
        self.more_config = '[mcp_servers.agentmem]\ncommand = "agentmem"\nargs = ["mcp"]\n'
        self.more_config += "required = true\nstartup_timeout_sec = 60\n"

    def mcp(self, tool, /, **arguments):
        return {"tool": tool, "namespace": "mcp__agentmem", "input": arguments}


def trust_in(project):
    """What Codex writes into its configuration when its user trusts a project and its hooks."""
    yield f'[projects."{project}"]\ntrust_level = "trusted"'
    file = project / ".codex/hooks.json"
    for event, groups in json.loads(file.read_text())["hooks"].items() if file.exists() else ():
        name = re.sub(r"\B[A-Z]", r"_\g<0>", event).lower()
        for number, group in enumerate(groups):
            hooks = [hook | {"async": False} for hook in group["hooks"]]
            identity = group | {"event_name": name, "hooks": hooks}
            text = json.dumps(identity, sort_keys=True, separators=(",", ":"))
            yield f'[hooks.state."{file}:{name}:{number}:0"]'
            yield f'trusted_hash = "sha256:{hashlib.sha256(text.encode()).hexdigest()}"'
