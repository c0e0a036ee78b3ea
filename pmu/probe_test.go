package pmu

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

func TestKernelProbeGrammar(t *testing.T) {
	for text, want := range map[string]record.Probe{
		"kprobe:vfs_read":                            {Symbol: "vfs_read"},
		" KPROBE : vfs_read + 0x10 :k":               {Symbol: "vfs_read", Offset: 16},
		"kprobe:ext4:ext4_sync_file+4/period=2/":     {Symbol: "ext4:ext4_sync_file", Offset: 4},
		"kretprobe:f.isra.0/name=x, MaxActive=2/k":   {Symbol: "f.isra.0", Return: true, MaxActive: 2},
		"{kretprobe:vfs_read/maxactive=9/,faults}:k": {Symbol: "vfs_read", Return: true, MaxActive: 9},
	} {
		specs, err := New(nil, nil).Parse(text)
		if err != nil || *specs[0].Probe != want || specs[0].Attr.Type != record.PMUTracepoint {
			t.Errorf("%s: got %+v, %v", text, specs, err)
		}
	}
}

func TestProbeMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"kprobe:":                          "the name of a function",
		"kprobe:f+x":                       "expected a number",
		"kprobe:f/maxactive=2/":            "only a kretprobe",
		"kretprobe:f/maxactive=0/":         "from 1 to 4096",
		"kretprobe:f/maxactiv=2/":          "Did you mean maxactive?",
		"kretprobe:f+4":                    "takes no offset",
		"uprobe:/bin/true":                 "uprobe:PATH:SYMBOL",
		"uprobe:/no/such/file:main":        "no such file",
		"uprobe:no-such-program:main":      "not in PATH",
		"uprobe:/dev/null:main":            "not a regular file",
		"uprobe:/proc/version:'main":       "never closed",
		strings.Repeat("kprobe:f,", 1<<11): "at most 1024 probes",
	} {
		if _, err := System().Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", text, err, want)
		}
	}
}

var probedNames = []string{
	"main", "net/http.(*Server).Serve", "github.com/a/b.F[go.shape.int,go.shape.string]", "go.yaml.in/yaml/v3.Marshal",
	"ns::f(int, char*)", "std::map<int, int>::at", "ns::T::operator+", "ns::T::operator<<", "ns::T::operator+=", "ns::T::operator()",
	"<a::B as c::D>::run", "a::b::{{closure}}",
}

func TestWhereASymbolEnds(t *testing.T) {
	for _, name := range probedNames {
		for _, rest := range []string{"", ",cs", "}:u", ":u", "+16", "/period=1/", "/name=a.b/u"} {
			if got := (name + rest)[:symbolLength(name+rest)]; got != name {
				t.Errorf("%s%s: the name is %q", name, rest, got)
			}
		}
	}
}

func FuzzProbe(f *testing.F) {
	for _, name := range probedNames {
		f.Add("kretprobe:" + name + "/maxactive=2/k")
		f.Add("uprobe:./app:" + name + "+4")
	}
	f.Fuzz(func(t *testing.T, text string) {
		if specs, err := New(nil, nil).Parse(text); err != nil && err.Error() == "" || err == nil && len(specs) == 0 {
			t.Errorf("got %v, %v", specs, err)
		}
	})
}
