package diff

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testprofile"
)

// recording has samples in a and b, which main calls.
func recording(t *testing.T, a, b int) string {
	return testprofile.Write(t, []testprofile.Hit{
		{Comm: "app", Stack: []string{"main", "a"}, Samples: a},
		{Comm: "app", Stack: []string{"main", "b"}, Samples: b},
	})
}

func diff(t *testing.T, args string) testenv.Result {
	t.Helper()
	return testenv.Try(t, exec.Command(testenv.Sideband(t), strings.Fields("diff -q -s sym "+args)...))
}

func TestSides(t *testing.T) {
	testenv.NeedHost(t)
	base, doubled, skewed := recording(t, 600, 400), recording(t, 1200, 800), recording(t, 600, 1400)
	runs := func(flag string, counts ...[2]int) (args string) {
		for _, c := range counts {
			args += " " + flag + " " + recording(t, c[0], c[1])
		}
		return args
	}
	// Both functions take half as long again on average, but only b does so steadily.
	repeated := runs("--old", [2]int{200, 399}, [2]int{600, 400}, [2]int{1000, 401}) +
		runs("--new", [2]int{500, 599}, [2]int{1300, 601})
	for _, c := range []struct{ args, want string }{
		{base + " " + doubled, "60.00%,+0.00%,~,[k] a\n40.00%,+0.00%,~,[k] b"},
		{"-c ratio " + base + " " + doubled, "60.00%,2.000000,,[k] a\n40.00%,2.000000,,[k] b"},
		{"-c ratio " + base + " " + skewed, "40.00%,3.500000,,[k] b\n60.00%,1.000000,~,[k] a"},
		{"-p -S a " + base + " " + skewed, "60.00%,600000000,-30.00%,600000000,~,[k] a"},
		{"--children -c ratio -S main " + base + " " + skewed, "100.00%,2.000000,,[k] main"},
		{"-c ratio -o 2 " + base + " " + doubled + " " + skewed,
			"40.00%,2.000000,,3.500000,,[k] b\n60.00%,2.000000,,1.000000,~,[k] a"},
		{"-c ratio -p" + repeated,
			"60.00%,600000000,1.500000,900000000,~,[k] a\n40.00%,400000000,1.500000,600000000,,[k] b"},
	} {
		if d := cmp.Diff(c.want+"\n\n", diff(t, "-t , "+c.args).Stdout); d != "" {
			t.Errorf("%s:\n%s", c.args, d)
		}
	}
	want := `"rows":[{"keys":{"symbol":"[k] a"},"baseline":{"samples":600,"count":600000000,"percent":60},"changes":[` +
		`{"samples":1200,"count":1200000000,"percent":60,"delta":0,"ratio":2,"share_noise":true,"count_noise":false}]}]}`
	if got := diff(t, "--json -S a "+base+" "+doubled); !strings.HasSuffix(got.Stdout, want+"\n") {
		t.Errorf("got %+v", got)
	}
	if got := diff(t, "--no-quiet --fail-above 1%"+repeated); !strings.Contains(got.Stdout, "so few recordings") ||
		!strings.Contains(got.Stderr, "so few recordings") {
		t.Errorf("five recordings: %+v", got)
	}
	if got := diff(t, "--old "+base+" --old "+doubled+" --new "+doubled); !strings.Contains(got.Stderr, "on both sides") {
		t.Errorf("one file on both sides: %+v", got)
	}
	for args, status := range map[string]int{
		"--fail-above 50% " + base + " " + doubled:        1,
		"--fail-above 95% " + base + " " + doubled:        0,
		"--fail-above 0 " + doubled + " " + base:          0,
		"--fail-above 1% -S a " + base + " " + skewed:     0,
		"--fail-above 1% -S a" + repeated:                 0,
		"--fail-above 1% -S b" + repeated:                 1,
		"--fail-above 1% -S c " + base + " " + skewed:     2,
		"--fail-above 1% absent " + base:                  2,
		"--old " + base + " --old " + base + " --new new": 129,
		"--old " + base + " " + doubled:                   129,
	} {
		if got := diff(t, args); got.Status != status {
			t.Errorf("%s: %+v, want status %d", args, got, status)
		}
	}
}

func TestANameThatIsWholeOnOneSideIsWholeOnAll(t *testing.T) {
	testenv.NeedHost(t)
	before := testprofile.Write(t, []testprofile.Hit{hit("parse.isra.0", 100), hit("load<int>", 100)})
	after := testprofile.Write(t, []testprofile.Hit{hit("parse<int>", 100), hit("load<int>", 100)})
	got := diff(t, "-t , -S parse,load "+before+" "+after).Stdout
	if !strings.Contains(got, "] parse\n") || strings.Contains(got, "parse<int>") || !strings.Contains(got, "load<int>") {
		t.Errorf("got:\n%s", got)
	}
}
