package docs

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// guides is embedded because a guest has no source tree.
//
//go:embed guides/*.md
var guides embed.FS

// A guide is what a page of examples assumes and promises.
type guide struct {
	setUp string   // shell commands that make what the page assumes
	tools []string // the programs that it needs
	amd64 bool     // it reads a language's frames, which only works there
	shows []string // patterns that both the page and the real output match
}

func guideOf(page string) guide {
	return map[string]guide{
		"README.md": {
			setUp: "cc -pthread -o orders docs/examples/orders.c",
			tools: []string{"cc", "gofmt", "python3"},
			amd64: true,
			shows: []string{`CPU time .* better`, `[1-9][\d.]+ : 12 +if user not in seen`, `bpf_prog_\w+_burn_inner`},
		},
		"first-profile.md": {shows: []string{
			`msec task-clock`, `Wrote flame.html`, `slices.Contains.* \(inlined\)`, `(?s)4000 visitors.*4000 visitors`, `CPU time .* better`,
		}},
		"too-much-cpu.md": {shows: []string{`% +slices.go:\d+`}},
		"slow-but-idle.md": {
			tools: []string{"cc"},
			shows: []string{`pthread_mutex_lock.*\s+reserve_stock`, `orders/\d+ clock_nanosleep`},
		},
		"python-or-java.md": {
			tools: []string{"python3", "javac", "node"},
			amd64: true,
			shows: []string{`[1-9][\d.]+ : 12 +if user not in seen`, `% +\[\.\] Visitors.countVisitors`, `added --perf-basic-prof`},
		},
		"did-it-get-slower.md": {
			setUp: "cp after old; cp before new",
			shows: []string{`CPU time .* worse`, `main.countVisitors.* worse`, `status 1`, `Failed: CPU time is worse`},
		},
		"bpf-cost.md": {
			setUp: "./bpfload -hold -burn 20s </dev/null >id & until [ -s id ]; do sleep 1; done; ID=$(cat id)",
			shows: []string{`burn_outer +socket_filter`, `[1-9][\d,]* +bpf-runs`, `inner = \(inner \^ inner >> 7\)`},
		},
		"shared-counters.md": {
			setUp: "mount -t bpf bpf /sys/fs/bpf",
			shows: []string{`[1-9][\d,]* +page-faults`, `"source" : "bpf"`},
		},
		"broken-stacks.md": {
			tools: []string{"gzip"},
			shows: []string{`% +\[\.\] __libc_start_main`, `Total missing`},
		},
		"from-go.md": {shows: []string{`page-faults [1-9]`, `\d samples in \w`}},
		"fleet.md":   {shows: []string{`sideband_cgroup_events_total\{cgroup="/",event="page-faults"\} \d`}},
	}[path.Base(page)]
}

var (
	// systemWide matches the commands that sample or change the whole machine, or ask a server that does.
	systemWide = regexp.MustCompile(`sideband (top|serve|config --system|(record|flame|trace|sched|lock)( .*)? -[aCGu]\b)|^curl `)

	// endless matches those that run until they are stopped.
	endless = regexp.MustCompile(`sideband top`)

	// runByCI matches those that build, install or test sideband itself, as .ci/run does.
	runByCI = regexp.MustCompile(`go (build|install) \./cmd/sideband|^go test \./\.\.\.|^make dist`)
)

// A block is a fenced piece of code.
type block struct {
	language string
	text     string
}

func blocksOf(page string) []block {
	var blocks []block
	for _, m := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, block{m[1], m[2]})
	}
	return blocks
}

// commands returns what a reader types.
func (b block) commands() []string {
	var commands []string
	for line := range strings.Lines(b.text) {
		command, prompted := strings.CutPrefix(strings.TrimSpace(line), "$ ")
		if b.language == "sh" || b.language == "console" && prompted {
			commands = append(commands, command)
		}
	}
	return commands
}

// patched returns source after a diff block.
func (b block) patched(t *testing.T, source string) string {
	t.Helper()
	var before, after strings.Builder
	for line := range strings.Lines(b.text) {
		if line[0] != '+' {
			before.WriteString(line[1:])
		}
		if line[0] != '-' {
			after.WriteString(line[1:])
		}
	}
	if strings.Count(source, before.String()) != 1 {
		t.Fatalf("this does not apply to %s:\n%s", visitors, b.text)
	}
	return strings.Replace(source, before.String(), after.String(), 1)
}

// visitors is the program that the first profile fixes.
const visitors = "examples/visitors/main.go"

// hostPrelude has commands without sudo run as an ordinary user, where the kernel lets one profile.
const hostPrelude = `
sudo() { command "$@"; }
if [ "$(cat /proc/sys/kernel/perf_event_paranoid)" -le 2 ]; then
	sideband() { HOME=$PWD setpriv --reuid=65534 --regid=65534 --clear-groups ./sideband "$@"; }
fi
pidof() { "./$1" </dev/null >/dev/null 2>&1 & echo $!; }
`

// TestGuides follows the README and each guide as a reader would, except for what is system-wide.
func TestGuides(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	unshare := testenv.Tool(t, "unshare")
	if jdks := os.Getenv("SIDEBAND_TEST_JDKS"); jdks != "" {
		t.Setenv("PATH", filepath.Join(jdks, "21/lib/jvm/bin")+":"+os.Getenv("PATH"))
	}
	programs := buildPrograms(t)
	for _, page := range guidePages(t) {
		if slices.Contains(guestOnly(), path.Base(page)) {
			continue
		}
		t.Run(path.Base(page), func(t *testing.T) {
			text, guide := read(t, page), guideOf(page)
			if guide.amd64 && runtime.GOARCH != "amd64" {
				t.Skip("needs amd64")
			}
			for _, tool := range guide.tools {
				testenv.Tool(t, tool)
			}
			dir := newClone(t, programs)
			source := read(t, visitors)
			script := hostPrelude + guide.setUp + "\n"
			for i, b := range blocksOf(text) {
				if b.language == "diff" {
					source = b.patched(t, source)
					write(t, filepath.Join(dir, fmt.Sprint("edit", i)), source)
					script += fmt.Sprintf("cp edit%d docs/%s\n", i, visitors)
				}
				for _, command := range b.commands() {
					if !systemWide.MatchString(command) && !runByCI.MatchString(command) {
						script += step(command)
					}
				}
			}
			transcript := follow(t, dir, exec.Command(unshare, "--mount", "bash"), script)
			guide.check(t, text, transcript)
		})
	}
}

// guestOnly lists the guides whose commands are all system-wide.
func guestOnly() []string { return []string{"fleet.md"} }

// guestPrelude stands in for curl with busybox, and waits for the server to start.
const guestPrelude = `
mkdir -p /etc
sudo() { "$@"; }
curl() {
	shift
	out=-
	if [ "$1" = -o ]; then out=$2; shift 2; fi
	until wget -q -O /dev/null http://127.0.0.1:9747/metrics 2>/dev/null; do kill -0 $!; sleep 1; done
	wget -q -O "$out" "$1"
}
`

func TestSystemWideExamples(t *testing.T) {
	testenv.NeedGuest(t)
	if testenv.Guest() != "6.1" {
		t.Skip("one guest is enough")
	}
	t.Cleanup(func() { _ = os.Remove("/etc/perfconfig") }) // An example writes it, and other tests would read it.
	pages, _ := fs.Glob(guides, "guides/*.md")
	for _, page := range pages {
		text, _ := guides.ReadFile(page)
		var script string
		for _, b := range blocksOf(string(text)) {
			for _, command := range b.commands() {
				switch {
				case endless.MatchString(command):
					bare := strings.TrimPrefix(command, "sudo ")
					script += step(bare + " >top & until grep -q % top; do kill -0 $!; sleep 1; done; kill $!")
				case systemWide.MatchString(command):
					script += step(command)
				}
			}
		}
		if script == "" {
			continue
		}
		t.Run(path.Base(page), func(t *testing.T) {
			dir := t.TempDir()
			link(t, testenv.Sideband(t), filepath.Join(dir, "sideband"))
			transcript := follow(t, dir, exec.Command("sh"), guestPrelude+script)
			if slices.Contains(guestOnly(), path.Base(page)) {
				guideOf(page).check(t, string(text), transcript)
			}
		})
	}
}

func TestGuidesHoldOnlyWhatIsRun(t *testing.T) {
	testenv.NeedHost(t)
	var sources string
	programs, _ := filepath.Glob("examples/*/main.go")
	for _, program := range programs {
		sources += read(t, program)
	}
	unindented := strings.NewReplacer("\t", "").Replace
	for _, page := range guidePages(t) {
		for _, b := range blocksOf(read(t, page)) {
			if !slices.Contains([]string{"sh", "console", "diff", "go"}, b.language) {
				t.Errorf("%s: no test runs this block:\n%s", page, b.text)
			}
			if b.language == "go" && !strings.Contains(unindented(sources), unindented(b.text)) {
				t.Errorf("%s: this is in no program of docs/examples:\n%s", page, b.text)
			}
			if page == "../README.md" && slices.ContainsFunc(b.commands(), systemWide.MatchString) {
				t.Errorf("a guest cannot read the README, so this belongs in a guide:\n%s", b.text)
			}
		}
	}
}

func guidePages(t *testing.T) []string {
	pages, _ := fs.Glob(guides, "guides/*.md")
	for _, page := range pages {
		if len(guideOf(page).shows) == 0 {
			t.Errorf("guideOf does not say what %s shows", page)
		}
	}
	return append(pages, "../README.md")
}

func (g guide) check(t *testing.T, page, transcript string) {
	t.Helper()
	for _, pattern := range g.shows {
		shown := regexp.MustCompile(pattern)
		if !shown.MatchString(page) {
			t.Errorf("the page does not show %s", pattern)
		}
		if !shown.MatchString(transcript) {
			t.Errorf("the output does not show %s", pattern)
		}
	}
}

// step returns the lines of a script that print a command and run it.
func step(command string) string {
	return "echo '$ " + strings.ReplaceAll(command, "'", `'\''`) + "'\n" + command + "\n"
}

// endJobs ends what an example has started with &. The shell leads a process group of its own.
const endJobs = "trap 'trap \"\" TERM; kill 0; wait' EXIT\n"

// follow has a shell run a script in dir, with a short sleep for every long one. It returns all that was printed.
func follow(t *testing.T, dir string, shell *exec.Cmd, script string) string {
	t.Helper()
	shell.Args = append(shell.Args, "-ec", endJobs+script)
	write(t, filepath.Join(dir, "sleep"), "#!/bin/sh\nexec "+lookUp(t, "sleep")+" 0.3\n")
	// Into a pipe, record would write the recording itself.
	transcript, err := os.Create(filepath.Join(dir, "transcript"))
	if err != nil {
		t.Fatal(err)
	}
	defer transcript.Close()
	shell.Dir, shell.Stdout, shell.Stderr = dir, transcript, transcript
	shell.Env = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"), "DEBUGINFOD_URLS=", "PERF_CONFIG_NOGLOBAL=1")
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err = shell.Run()
	text := read(t, transcript.Name())
	t.Log(text)
	if err != nil {
		t.Fatalf("the last command above failed: %v", err)
	}
	return text
}
