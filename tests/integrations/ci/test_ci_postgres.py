"""The actions and the GitLab recipe with AGENTMEM_URL, where they need no cache."""

import pytest
from ci_runners import GitHub, GitLab

pytestmark = pytest.mark.postgres_only


@pytest.mark.parametrize("system", [GitHub, GitLab])
def test_a_dead_runner_loses_nothing_and_a_decision_is_taken(system, tmp_path):
    service = system(tmp_path)
    script = [
        """agentmem run a -- sh -c 'echo a >> "$WORLD/log"'""",
        """agentmem run b -- sh -c 'echo b >> "$WORLD/log"; kill -9 $$'""",
    ]
    service.play(1, script=script, dies=True)
    second = service.play(2, script=script)
    assert not second.passed
    service.settings["AGENTMEM_SETTLE"] = f"{second.ticket} agentmem settle b --done"
    assert service.play(3, script=script).passed
    assert service.effects() == ["a", "b"]
    assert not service.cache
