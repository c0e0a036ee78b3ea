//go:build linux

// Package harm checks that the commands leave a workload as it would be without them, and leave nothing behind.
package harm

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const record = `"$S" record --no-bpf-event -e cpu-clock:u -o perf.data`

// shell runs a script in a new folder, with the binary in $S and the arguments in $1 and on.
func shell(t *testing.T, script string, args ...string) testenv.Result {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, "bash"), append([]string{"-c", script, "bash"}, args...)...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "S="+testenv.Sideband(t), "PERF_CONFIG=/dev/null", "HOME="+cmd.Dir)
	return testenv.Try(t, cmd)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%.2000s", part, text)
		}
	}
}

// The launcher sets up all that an exec hands on, with signals that Go's runtime treats in each of its ways.
const launcher = `
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
int main(int argc, char **argv) {
	int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGCHLD, SIGTTOU, SIGURG, SIGPROF, SIGXFSZ, 40, 64};
	int blocked[] = {SIGINT, SIGUSR1, SIGSEGV, SIGTERM, SIGURG, SIGTSTP, 41};
	sigset_t set;
	sigemptyset(&set);
	for (int i = 0; i < sizeof ignored / sizeof(int); i++) signal(ignored[i], SIG_IGN);
	for (int i = 0; i < sizeof blocked / sizeof(int); i++) sigaddset(&set, blocked[i]);
	sigprocmask(SIG_SETMASK, &set, 0);
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = 333;
	setrlimit(RLIMIT_NOFILE, &files);
	umask(027);
	nice(3);
	prctl(PR_SET_TIMERSLACK, 12345);
	dup2(0, 3);
	dup2(0, 9);
	fcntl(0, F_SETFL, O_NONBLOCK);
	execvp(argv[1], argv + 1);
	return 1;
}`

func TestCommandStartsAsItWouldAlone(t *testing.T) {
	launch := testenv.Compile(t, "launch.c", launcher, "-w")
	const state = `grep -haE '^(Sig(Ign|Blk)|Umask|THP|Cpus_allowed:|Max |flags|[0-9]+$)|SIDEBAND_GATE' ` +
		`/proc/self/{status,limits,environ,timerslack_ns,fdinfo/{0,3,9}}`
	want := shell(t, `echo | "$1" `+state, launch).Stdout
	contains(t, want, "SigIgn:\t80000080", "333")
	for _, tool := range []string{`"$S" stat -e cs:u --`, record + " --"} {
		if got := shell(t, `echo | "$1" `+tool+" "+state, launch); got.Stdout != want {
			t.Errorf("under %s:\n%s%s\nalone:\n%s", tool, got.Stdout, got.Stderr, want)
		}
	}
}

func TestPreAndPostKeepIgnoredSignals(t *testing.T) {
	const script = `trap '' PIPE TERM CONT TSTP TTIN TTOU; show='grep SigIgn /proc/self/status'; `
	want := shell(t, script+`/bin/sh -c "$show"; /bin/sh -c "$show"`).Stdout
	contains(t, want, "SigIgn")
	if got := shell(t, script+`"$S" stat -e cs:u --pre "$show" --post "$show" -- true`); got.Stdout != want {
		t.Errorf("got %+v, want:\n%s", got, want)
	}
}

func TestClosedPipeIsAFailure(t *testing.T) {
	const spin = ` -- sh -c 'while :; do :; done'`
	got := shell(t, record+` -o -`+spin+` | head -c 20000 >/dev/null; echo "status ${PIPESTATUS[0]}"`)
	contains(t, got.Stdout+got.Stderr, "status 1\n", "reader has gone", "sh was sent SIGTERM")
	got = shell(t, `"$S" stat -e cs:u -I 10 --log-fd 3 -- sleep 60 3>&1 >/dev/null | head -1; echo "status ${PIPESTATUS[0]}"`)
	contains(t, got.Stdout+got.Stderr, "status 1\n", "sleep was sent SIGTERM")
}

func TestSetUserIDCommandIsNotTakenForIdle(t *testing.T) {
	testenv.NeedRoot(t)
	const source = `#include <time.h>
int main(void) { while (clock() < CLOCKS_PER_SEC / 4); return 0; }`
	app := testenv.Compile(t, "app.c", source)
	got := shell(t, `chown 54321 "$1" && chmod 4755 "$1" && "$S" stat -x, -e task-clock -- "$1"`, app)
	contains(t, got.Stderr, "<not counted>,msec,task-clock", "set-user-id")
	got = shell(t, `"$S" stat -x, -e task-clock -- sh -c '"$0"; true' "$1"`, app)
	contains(t, got.Stderr, "a lower bound", "set-user-id")
	for _, command := range []string{`"$1"`, `env "$1"`, `sh -c '"$0"; true' "$1"`} {
		got = shell(t, record+` -- `+command+` && "$S" report -i perf.data --loss --json`, app)
		contains(t, got.Stderr, "set-user-id")
		contains(t, got.Stdout, `"uncounted"`)
	}
	got = shell(t, `chmod 755 "$1" && "$S" stat -e task-clock -- "$1" && `+record+` -- "$1"`, app)
	if got.Status != 0 || strings.Contains(got.Stderr, "set-user-id") {
		t.Errorf("a plain program is followed, but got %+v", got)
	}
}

// Each command is stopped halfway by a pipe that stays silent or full.
func TestInterruptLeavesNoFile(t *testing.T) {
	const await = `until %s; do sleep 0.02; done; kill $!; wait $!; echo "status $?"; find out -mindepth 1`
	for name, script := range map[string]string{
		"repair": record + ` -q -o - -- true >whole; mkfifo pipe; exec 5<>pipe; cat whole >&5 &
			"$S" repair -i - -o out/new <pipe & ` + strings.Replace(await, "%s", "[ -e out/new ]", 1),
		"flame": `mkfifo pipe; TMPDIR=out "$S" flame --no-bpf-event -e cpu-clock:u -- sh -c 'trap "" TERM; : >began; read x <pipe' &
			until [ -e began ]; do sleep 0.02; done; while kill $! 2>/dev/null; do sleep 0.1; done
			wait $!; echo "status $?"; echo >pipe; find out -mindepth 1`,
	} {
		if got := shell(t, "mkdir out; "+script); got.Stdout != "status 143\n" {
			t.Errorf("%s: got %+v, want status 143 and no file", name, got)
		}
	}
}

func TestInterruptedDownloadLeavesNoFile(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(make([]byte, 64<<10))
		<-r.Context().Done()
	}))
	defer server.Close()
	got := shell(t, `cp "$BASH" gone; `+record+` -q -- ./gone -c 'for ((i = 0; i < 50000; i++)); do :; done'
		rm -rf gone .debug; mkdir cache
		DEBUGINFOD_URLS=$1 DEBUGINFOD_CACHE_PATH=cache "$S" report -i perf.data >/dev/null &
		until [ -n "$(find cache -type f)" ] || ! kill -0 $!; do sleep 0.02; done
		kill $!; wait $!; echo "status $?"; find cache -type f`, server.URL)
	if got.Stdout != "status 143\n" {
		t.Errorf("got %+v, want status 143 and no file", got)
	}
}

func TestSeparatedNamesStayText(t *testing.T) {
	const name = `="a"+1`
	got := shell(t, `cp "$BASH" "$1"; `+record+` -q -- "./$1" -c 'for ((i = 0; i < 50000; i++)); do :; done'
		"$S" report -i perf.data -t , --sort comm; echo DIFF; "$S" diff -t , --sort comm perf.data perf.data`, name)
	report, diff, _ := strings.Cut(got.Stdout, "DIFF")
	contains(t, report, `%,"'=""a""+1"`)
	contains(t, diff, `,"'=""a""+1"`)
}

// The threads are born before the recorder attaches, and the library is mapped after.
const crowd = `
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
static void *idle(void *unused) { pause(); return unused; }
int main(void) {
	pthread_t thread;
	for (int i = 0; i < 199; i++) pthread_create(&thread, 0, idle, 0);
	for (int i = 0; i < 3000; i++) mmap(0, 4096, PROT_EXEC | (i & 1 ? PROT_READ : 0), MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	fclose(fopen("ready", "w"));
	while (access("go", F_OK)) usleep(1000);
	double (*erf)(double) = dlsym(dlopen("libm.so.6", RTLD_NOW), "erf");
	for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
		for (int i = 0; i < 100000; i++) erf(i * 1e-5);
}`

const startCrowd = `"$1" & until [ -e ready ]; do sleep 0.02; done; `

func TestManyThreadsFitFewDescriptors(t *testing.T) {
	app := testenv.Compile(t, "crowd.c", crowd, "-pthread", "-ldl")
	got := shell(t, startCrowd+`ulimit -n $((200 * $(getconf _NPROCESSORS_ONLN) + 90))
		`+record+` -p $! -- sh -c ": >go; while grep -qs '^State:.[^Z]' /proc/$!/status; do sleep 0.05; done"
		: >go; "$S" report -i perf.data --sort dso`, app)
	contains(t, got.Stderr, "shares those of the samples")
	contains(t, got.Stdout, "libm.so.6")
}

func TestMetadataAloneSwitchesNoFile(t *testing.T) {
	app := testenv.Compile(t, "crowd.c", crowd, "-pthread", "-ldl")
	got := shell(t, startCrowd+record+` -F 200 --switch-output=100K -p $! -- sh -c 'sleep 1; : >go; sleep 2'
		: >go; ls perf.data* | wc -l`, app)
	if strings.TrimSpace(got.Stdout) != "1" {
		t.Errorf("got %+v, want one file", got)
	}
	contains(t, got.Stderr, "KiB of metadata")
}

func TestWholeStacksGetNoAdvice(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("these forms of code are known on x86-64")
	}
	const source = `
#include <pthread.h>
#include <time.h>
#include <ucontext.h>
static ucontext_t home, other;
static char stack[65536];
static void *nothing(void *unused) { return unused; }
static void fiber(void) {
	for (pthread_t thread; clock() < CLOCKS_PER_SEC / 4; pthread_join(thread, 0)) {
		for (volatile int i = 0; i < 10000; i++);
		pthread_create(&thread, 0, nothing, 0);
	}
}
int main(void) {
	getcontext(&other);
	other.uc_stack.ss_sp = stack, other.uc_stack.ss_size = sizeof stack, other.uc_link = &home;
	makecontext(&other, fiber, 0);
	swapcontext(&home, &other);
}`
	testenv.NeedRoot(t) // Most samples of clone are taken in the kernel.
	app := testenv.Compile(t, "fiber.c", source, "-pthread")
	got := shell(t, `"$S" record --no-bpf-event -e cpu-clock -o perf.data --call-graph dwarf -- "$1" && "$S" report -i perf.data`, app)
	contains(t, got.Stdout, "fiber", "pthread_create")
	// A few samples may fall in the exec and the dynamic linker.
	if regexp.MustCompile(`(\d\d|[5-9])\.\d%  no unwind information`).MatchString(got.Stderr) {
		t.Error(got.Stderr)
	}
}
