// Package docs tests the manual against the product.
package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// The manual's ./app and ./server. One of its functions is hot.
const app = `
#include <cstdio>
#include <cstdlib>
volatile long sink;
extern "C" void hot() { while (sink < 20000000) sink++; }
namespace ns { void parse(const char *) { free(malloc(1)); } }
extern "C" void parse(int length, const char *text) {}
int main() { parse(5, "GET /"); ns::parse(""); hot(); puts("done"); }`

// The shell's stand-ins for what examples assume.
const prelude = `
sudo() { "$@"; }
parsed() { name=$1; shift; case $name in bpf|sched|lock|mem) name="$name $1"; shift ;; esac; command sideband $name --help "$@" >/dev/null; }
pidof() { echo 1; }
PID=1
export SIDEBAND_EVENT_TABLES_URL=none: # so that no example can download tables
`

// onlyParsed matches examples that must not or cannot run here: they sample the whole
// machine, change it, never end, download, or name a particular program, CPU, kernel or file. Their
// flags are still checked, and each command's own tests run their like.
var onlyParsed = regexp.MustCompile(`sideband (probe|top|serve|bpf top|mem|(record|flame|trace|sched|lock)( .*)? -[aCGu]\b)|` +
	`--system|pidof|PID| -p |sleep \d| -b |` +
	`kprobe:|net/http|my_filter|app\.py|app\.(js|jar)|repair|\b(old|before|after|OLD)\b|--switch-output|--overwrite|` +
	`--fetch|l3_miss|--topdown|--td-level| -M `)

// pages returns the paths of the manual's pages.
func pages(t *testing.T) []string {
	top, _ := filepath.Glob("*.md")
	below, _ := filepath.Glob("*/*.md")
	if len(top) == 0 || len(below) == 0 {
		t.Fatal("the manual is missing")
	}
	return append(top, below...)
}

func examples(t *testing.T, page string) []string {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	// Code is indented or fenced. An example that goes on over several lines is left out.
	fenced := false
	for line := range strings.Lines(string(text)) {
		fenced = fenced != strings.HasPrefix(line, "```")
		code := strings.TrimPrefix(strings.TrimSpace(line), "$ ")
		isCode := fenced || strings.HasPrefix(line, "    ")
		if isCode && strings.HasPrefix(strings.TrimPrefix(code, "sudo "), "sideband ") && strings.Count(code, "'")%2 == 0 && !strings.HasSuffix(code, `\`) {
			found = append(found, code)
		}
	}
	return found
}

func TestDocumentedCommands(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	testenv.Tool(t, "make")
	sideband, program := testenv.Sideband(t), testenv.Compile(t, "app.cc", app, "-g")
	for _, page := range pages(t) {
		if strings.HasPrefix(page, "guides/") { // TestGuides runs those.
			continue
		}
		dir := t.TempDir()
		run := func(line string) {
			cmd := exec.Command("bash", "-eo", "pipefail", "-c", prelude+"exec >output\n"+line)
			cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir, "PATH="+filepath.Dir(sideband)+":"+os.Getenv("PATH"))
			if result := testenv.Try(t, cmd); result.Status != 0 {
				t.Errorf("%s: %s: exit status %d\n%s", page, line, result.Status, result.Stderr)
			}
		}
		for i, line := range examples(t, page) {
			if i == 0 {
				run("for name in app server loader; do cp " + program + " $name; done; echo all: >Makefile; mkdir copies; seq 100000 >numbers; sideband record -g ./app")
			}
			if onlyParsed.MatchString(line) {
				line = strings.ReplaceAll(line, "sideband ", "parsed ")
			}
			run(line)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	testenv.NeedHost(t)
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	linked := map[string]bool{}
	for _, page := range append(pages(t), "../README.md") {
		for _, m := range link.FindAllStringSubmatch(read(t, page), -1) {
			linked[m[1]] = true
			target, anchor := page, m[2]
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !anchors(read(t, target))[anchor] {
				t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
			}
		}
	}
	for _, page := range pages(t) {
		if !linked["docs/"+page] {
			t.Errorf("the README does not list %s", page)
		}
	}
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) map[string]bool {
	names := map[string]bool{}
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(m[1]), "")
		names[strings.ReplaceAll(words, " ", "-")] = true
	}
	return names
}
