"""The words by which a line of output is told to be a failure, a wrapper or chatter.

All are in lower case. They are plain sets and tuples, since compiling patterns would slow every
call. A phrase that is missing here costs little: its line is then judged by its place in the log.
"""

# At the start of a line, these say that it reports an error.
ERROR_LEVELS = {
    "error", "err", "fatal", "panic", "panicked", "critical", "severe", "conflict", "rejected",
    "exception", "fehler", "erreur", "ошибка", "오류", "错误", "エラー",
}  # fmt: skip
WARNING_LEVELS = {"warning", "warn", "deprecated", "deprecation"}
QUIET_LEVELS = {"info", "debug", "trace", "notice", "verbose"}

# What systems and common tools say when something is wrong, wherever in a line it stands.
FAILURE_PHRASES = (
    "no such file", "permission denied", "command not found", ": not found", "connection refused",
    "connection reset", "no space left", "segmentation fault", "undefined reference",
    "unbound variable", "out of memory", "already in use", "cannot find module", "not permitted",
    "could not resolve", "can't resolve", "no rule to make", "unhandled exception", "syntax error",
    "uncaught ", "assertion failed", "assertion `", "module not found", "no module named",
    "panicked at",
)  # fmt: skip
# These may tell of a failure, and count where no line does so more clearly.
FAILURE_WORDS = ERROR_LEVELS | {
    "errors", "fail", "fails", "failed", "failing", "failure", "failures", "cannot", "can't",
    "couldn't", "unable", "not", "no", "denied", "refused", "forbidden", "unauthorized", "invalid",
    "illegal", "missing", "undefined", "unknown", "unexpected", "unresolved", "bad", "timeout",
    "timed", "killed", "aborted", "fault", "exceeded", "expired", "broken", "unsatisfiable",
    "unsupported", "unrecognized", "mismatch", "corrupt", "incompatible", "실패",
}  # fmt: skip
# A line that has only these words says that something failed, and not what.
VAGUE_WORDS = {
    "error", "errors", "err", "fatal", "critical", "exception", "fail", "failed", "failing",
    "failure", "failures", "aborted", "aborting", "abort", "exiting", "terminated", "invalid",
    "stopped", "build", "compilation", "compile", "job", "task", "step", "test", "tests", "suite",
    "suites", "command", "process", "script", "run", "input", "install", "deploy", "deployment",
    "a", "an", "the", "is", "was", "has", "have", "there", "are", "were", "with", "to", "in", "of",
    "some", "occurred", "unexpected", "unhandled", "found", "info", "summary", "short", "results",
    "code", "exit", "status", "see", "above", "below", "for", "details", "and", "files", "file",
}  # fmt: skip

# Lines that pass a failure on without explaining it.
WRAPPERS = (
    "exit code", "exit status", "exited with", "returned status", "command failed", "] error ",
    "could not compile", "aborting due to", "not recoverable", "failed to push", "errors occurred",
    "unhandled 'error'", "non-zero code", "elifecycle", "lifecycle script", "failed at the ",
    "[build failed]", "[setup failed]", "could not apply", "automatic merge failed", "to rerun",
    "there are test failures", "compilation failure", "compilation aborted", "build stopped",
    "execution failed for task", "subprocess-exited-with-error", "did not run successfully",
    "error during collection", "errors during collection", "error collecting", "rules have failed",
    "failed while enforcing", "<<< failure!", "<<< error!", "test result:", "build failed",
)  # fmt: skip
NPM_FIELDS = (
    "code ", "errno ", "syscall ", "path ", "command ", "workspace ", "location ", "signal ",
    "in workspace", "at location", "Test failed",
)  # fmt: skip
# Other programs also begin lines with [ERROR], and mean less by it.
MAVEN = ("[help 1]", "build failure", "failed to execute goal", "compilation error", "tests run:")
# How lines begin that give advice or frame a report, and say nothing of the cause.
ASIDES = (
    "hint:", "note:", "help:", "= note", "= help", "tip:", "for more ", "to see ", "re-run ",
    "see ", "try ", "did you mean", "please refer", "please read", "[help ", "-> [help", "usage:",
    "after correcting", "mvn <args>", "a complete log", "traceback (most", "during handling",
    "the above exception", "stack trace", "stack backtrace", "require stack", "emitted 'error'",
    "node.js v", "goroutine ", "[previous line repeated", "(use `node", "ran all test",
    "some errors have detailed", "in file included from", "this is probably not", "available fix",
    "use 'pytest", "* try:", "> run with", "> get more help", "* get more help", "+ where",
    "+ and", "use -v", "make: *** waiting", "##[group]", "##[endgroup]", "##[debug]", "=== run",
    "duration_ms", "location: '", "failuretype:",
)  # fmt: skip
# What a nested `run` says in passing, which differs from one start of a script to the next.
OWN_REMARKS = (
    ": skipped ", ": created ", "known fix", "logged as error ", "; retry ", " left a ",
    "similar to error ", "that similar error", "this passed ",
)  # fmt: skip

PROGRESS_WORDS = {
    "downloading", "downloaded", "uploading", "fetching", "fetched", "pulling", "cloning",
    "compiling", "building", "linking", "installing", "collecting", "collected", "resolving",
    "loading", "processing", "processed", "starting", "running", "waiting", "retrying", "checking",
    "extracting", "unpacking", "preparing", "updating", "receiving", "counting", "compressing",
    "enumerating", "scanning", "finished", "progress", "platform", "rootdir", "plugins", "cachedir",
    "configfile", "duration", "elapsed", "seed", "restoring", "restored", "cleaning", "time", "ran",
    "done",
}  # fmt: skip
ROUNDS = {"step", "attempt", "epoch", "batch", "chunk", "page", "shard", "iteration"}
METERS = ("━━", "██", "=>]", "=> ]", "####", "it/s", "b/s", "ing directory", "% xferd", "dload ")
COUNTED = ("pass", "fail", "error", "warning", "test", "skip", "problem", "example", "total")
BEFORE_COUNTS = {"found", "with", "tests", "suites", "files", "ran", "generated", "had", "✖"}

PASSED_TEST_STARTS = ("✓", "✔", "√", "ok ", "ok\t", "pass ", "passed ", "--- pass", "--- skip")
FAILED_TEST_STARTS = ("● ", "✕ ", "✗ ", "✖ ", "× ", "not ok ", "--- fail", "fail ", "fail: ")

# Frames in these places are not the program's own.
LIBRARIES = (
    "site-packages", "dist-packages", "/lib/python", "\\lib\\", "<frozen ", "node_modules",
    "node:", "java.base/", "at java.", "at jdk.", "at sun.", "at org.junit.", "/rustc/", "/gems/",
    "at org.springframework.", "at org.apache.", "at system.", "(<anonymous>)", "<internal:",
)  # fmt: skip
