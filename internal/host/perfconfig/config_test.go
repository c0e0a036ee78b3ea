package perfconfig

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func save(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func listing(c *Config) string {
	var out strings.Builder
	for _, s := range c.Settings() {
		fmt.Fprintf(&out, "%s=%s\n", s.Key, s.Value)
	}
	return out.String()
}

const (
	sample = `# defaults
[Report]
	Children = false ; for now
	sort_order = "a  b" c   d  # why
	empty =
[call-graph "Sub"]
	x = a\tb\
	  c
[a.B] k="#1;\"\\"
[report]
	children = true
	percent-limit=0.5
`
	sampleListing = "report.children=true\nreport.sort_order=a  b c d\nreport.empty=\nreport.percent-limit=0.5\ncall-graph.Sub.x=a\tb c\na.b.k=#1;\"\\\n"
)

func TestAsPeopleSaveIt(t *testing.T) {
	for name, text := range map[string]string{
		"clean":           sample,
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(sample, "\n", "\r"),
		"byte order mark": "\ufeff" + sample,
		"no last newline": strings.TrimSpace(sample),
		"empty lines":     "\n \n" + strings.ReplaceAll(sample, "]\n", "]\n\n\t\n"),
		"spaces":          strings.NewReplacer("[", " [ ", "]", " ] ", "=", "\u00a0=\t", "true", "true \t").Replace(sample),
		"Latin-1 comment": "# caf\xe9\n" + sample,
	} {
		c := LoadFile(save(t, "config", text))
		if diff := cmp.Diff(sampleListing, listing(c)); diff != "" || c.Warnings != nil {
			t.Errorf("%s: %v\n%s", name, c.Warnings, diff)
		}
	}
}

func TestPerfReadsTheSame(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	path := save(t, "config", sample)
	t.Setenv("PERF_CONFIG", path)
	err := Set(path, []Setting{{Key: "report.empty", Value: ` a;"b"\ `}, {Key: "new.Sub.key", Value: "x\ty"}})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(testenv.Run(t, perf, "config").Stdout, listing(Load())); diff != "" {
		t.Error(diff)
	}
}

func TestBadLinesAreNamedAndSkipped(t *testing.T) {
	for text, want := range map[string]string{
		"k = 1\n":                `:1: ignoring "k = 1": a key needs a [section]`,
		"report.children = no\n": ":1: ignoring \"report.children = no\": write [report]",
		"[a]\r\n\r\nk: 1\r\n":    ":3: ignoring \"k: 1\": expected [section] or name = value",
		"[a]\nk = \"open\n":      ":2: ignoring \"k = \\\"open\": its quote",
		"[a]\nk = C:\\Users\n":   "a backslash must",
		"[a]\n[b\nk = 1\n":       ":2: ignoring \"[b\": expected a header",
		"[a]\n= 1\n":             ":2:",
		"[" + strings.Repeat("a", 300) + "]\nk=1\n": "expected a header",
	} {
		c := LoadFile(save(t, "config", text+"[good]\nflag\n"))
		if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0].Error(), want) || listing(c) != "good.flag=true\n" {
			t.Errorf("%q: got %q and %q, want %q", text, listing(c), c.Warnings, want)
		}
	}
	for text, want := range map[string]string{
		"\xff\xfe[\x00a\x00]\x00":          "UTF-16",
		strings.Repeat("?\n", 1000):        "too many bad lines",
		strings.Repeat("#", maxFileSize+1): "1 MiB",
	} {
		if c := LoadFile(save(t, "config", text)); len(c.Warnings) > maxFaults+1 ||
			!strings.Contains(fmt.Sprint(c.Warnings), want) {
			t.Errorf("%.10q: got %q, want %q", text, c.Warnings, want)
		}
	}
}

func environment(t *testing.T, home string, settings ...string) {
	for _, name := range []string{"PERF_CONFIG", "PERF_CONFIG_NOSYSTEM", "PERF_CONFIG_NOGLOBAL"} {
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	for _, setting := range append(settings, "HOME="+home) {
		if name, value, ok := strings.Cut(setting, "="); ok {
			t.Setenv(name, value)
		}
	}
}

func TestWhichFilesAreRead(t *testing.T) {
	system := save(t, "system", "[a]\nboth = system\nsystem = 1\n")
	home := filepath.Dir(save(t, ".perfconfig", "[a]\nboth = user\n"))
	for setting, want := range map[string]string{
		"":                         "a.both=user\na.system=1\n",
		"PERF_CONFIG_NOSYSTEM=0":   "a.both=user\na.system=1\n",
		"PERF_CONFIG_NOSYSTEM=Yes": "a.both=user\n",
		"PERF_CONFIG_NOGLOBAL=1":   "a.both=system\na.system=1\n",
		"PERF_CONFIG=" + save(t, "own", "[b]c=d"): "b.c=d\n",
		"PERF_CONFIG=/dev/null":                   "",
		"PERF_CONFIG=":                            "",
	} {
		environment(t, home, setting)
		if c := load(system); listing(c) != want || c.Warnings != nil {
			t.Errorf("%s: got %q and %q", setting, listing(c), c.Warnings)
		}
	}
	environment(t, home, "PERF_CONFIG="+system+".gone")
	if c := load(system); listing(c) != "" || len(c.Warnings) != 1 {
		t.Errorf("a missing file gave %q and %q", listing(c), c.Warnings)
	}
}

func TestAnotherUsersFileIsIgnored(t *testing.T) {
	testenv.NeedRoot(t)
	path := save(t, ".perfconfig", "[a]\nb = 1\n")
	if err := os.Chown(path, testenv.Nobody, testenv.Nobody); err != nil {
		t.Fatal(err)
	}
	environment(t, filepath.Dir(path))
	if c := load("/dev/null"); listing(c) != "" || !strings.Contains(fmt.Sprint(c.Warnings), "neither you nor root") {
		t.Errorf("got %q and %q", listing(c), c.Warnings)
	}
	if err := Set(path, []Setting{{Key: "a.b", Value: "2"}}); err != nil {
		t.Fatal(err)
	}
	_, info, err := readFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if uid, gid := owner(info); uid != testenv.Nobody || gid != testenv.Nobody {
		t.Errorf("an edit gave the file to %d:%d", uid, gid)
	}
}

func TestTypedValues(t *testing.T) {
	path := save(t, "config", "[a]\non = YES\noff =\nsize = 8K\nshare = 2.5 %\nword = Caller\nbad = 0,5\nhuge = 9999999999999g\n")
	c := LoadFile(path)
	show := func(value any, err error) string { return fmt.Sprint(value, " ", err) }
	bad := path + `:7: a.bad = "0,5": expected `
	for _, test := range [][2]string{
		{show(c.Bool("a.on", false)), "true <nil>"},
		{show(c.Bool("a.off", true)), "false <nil>"},
		{show(c.Bool("a.unset", true)), "true <nil>"},
		{show(c.Int("a.size", 0)), "8192 <nil>"},
		{show(c.Percent("a.share", 0)), "2.5 <nil>"},
		{show(c.Choice("a.word", "", "callee", "caller")), "caller <nil>"},
		{show(c.Bool("a.bad", true)), "true " + bad + "true or false"},
		{show(c.Int("a.bad", 3)), "3 " + bad + "a whole number"},
		{show(c.Int("a.huge", 3)), "3 " + path + ":8:"},
		{show(c.Percent("a.bad", 1)), "1 " + bad + "a percentage"},
		{show(c.Choice("a.bad", "x", "x", "y")), "x " + bad + "one of x, y"},
	} {
		if !strings.HasPrefix(test[0], test[1]) {
			t.Errorf("got %q, want %q", test[0], test[1])
		}
	}
}

func TestEditChangesNothingElse(t *testing.T) {
	for _, test := range [][4]string{
		{"", "a.b", "1", "[a]\n\tb = 1\n"},
		{"# c\n[A]\n  B=0 ; why\n", "a.b", "1", "# c\n[A]\n  B=1 ; why\n"},
		{"[a]\nb = 0\n[a]\nb = x\\\ny # c\n", "a.b", "1", "[a]\nb = 0\n[a]\nb = 1 # c\n"},
		{"[a]\nb # c", "a.b", "no", "[a]\nb = no # c"},
		{"\ufeff[a]\r\nx = 0\r\n\r\n# about z\r\n[z]\r\n", "a.b", "1", "\ufeff[a]\r\nx = 0\r\n\tb = 1\r\n\r\n# about z\r\n[z]\r\n"},
		{"[z]\r\nx = 0", "a.S.b", "x #y", "[z]\r\nx = 0\r\n\r\n[a \"S\"]\r\n\tb = \"x #y\"\r\n"},
	} {
		if got, err := edit("file", test[0], test[1], test[2]); got != test[3] || err != nil {
			t.Errorf("%q: got %q, %v, want %q", test[0], got, err, test[3])
		}
	}
}

func TestSetKeepsLinkAndMode(t *testing.T) {
	target := save(t, "target", "[a]\nb = 0\n")
	link := filepath.Join(filepath.Dir(target), "link")
	if err := errors.Join(os.Chmod(target, 0o640), os.Symlink("target", link)); err != nil {
		t.Fatal(err)
	}
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if err := Set(link, []Setting{{Key: fmt.Sprint("a.k", i), Value: "1"}}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if got := LoadFile(target).Settings(); len(got) != 9 {
		t.Errorf("concurrent writers left %v", got)
	}
	entries, _ := os.ReadDir(filepath.Dir(target))
	info, err := os.Stat(target)
	if err != nil || info.Mode() != 0o640 || len(entries) != 2 || entries[0].Type() != os.ModeSymlink {
		t.Errorf("got %v in %v: %v", info, entries, err)
	}
}

func TestFailedSetLosesNothing(t *testing.T) {
	for text, value := range map[string]string{"[a]\nb = \"open\n": "1", "[a]\n": "x\ry", "[b]\n": strings.Repeat("x", maxFileSize)} {
		path := save(t, "config", text)
		err := Set(path, []Setting{{Key: "a.a", Value: "1"}, {Key: "a.b", Value: value}})
		if err == nil || contents(t, path) != text {
			t.Errorf("%q became %.50q: %v", text, contents(t, path), err)
		}
	}
	if err := Set(t.TempDir(), []Setting{{Key: "a.b"}}); err == nil {
		t.Error("a directory was replaced")
	}
}

// FuzzEdit checks that an edit sets its key, and no other.
func FuzzEdit(f *testing.F) {
	f.Add(sample, "report.children", "a \"b\"\n")
	f.Add("[a]\r\nb = c\\\r\n", "a.d", "")
	f.Add("[a \"x\\\"\"] b", "a.x\".b", "#")
	values := func(doc document) map[string]string {
		all := map[string]string{}
		for _, e := range doc.entries {
			all[e.Key] = e.Value
		}
		return all
	}
	f.Fuzz(func(t *testing.T, text, key, value string) {
		want := values(parse("file", text))
		key, err := ParseKey(key)
		if err != nil {
			return
		}
		edited, err := edit("file", text, key, value)
		if err != nil {
			return
		}
		want[key] = value
		if doc := parse("file", edited); doc.faults != nil || !maps.Equal(values(doc), want) {
			t.Fatalf("%q reads as %q and %v, want %q", edited, values(doc), doc.faults, want)
		}
	})
}

func BenchmarkLoadWithoutFiles(b *testing.B) {
	b.Setenv("HOME", b.TempDir())
	for b.Loop() {
		Load()
	}
}
