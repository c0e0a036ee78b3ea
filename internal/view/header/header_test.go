package header_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/view/header"
	"github.com/sideband-perf/sideband/perfdata"
)

func text(t *testing.T, r *perfdata.Reader, err error, extended bool) string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	var out strings.Builder
	if err := header.Write(&out, r, extended); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestMatchesPerf(t *testing.T) {
	dir, perf := testenv.Corpus(t), testenv.Tool(t, "perf")
	for _, name := range []string{
		"armv7-3.4", "branch-4.14", "branch_stack_spec", "callgraph-3.8", "group_desc-4.14", "hybrid_topology",
		"i686-3.4", "intel_pt-4.14", "lost_samples-4.4", "remmap-3.2",
	} {
		path := filepath.Join(dir, "perf_data_converter", "perf.data."+name)
		for flag, extended := range map[string]bool{"--show-info": true, "--no-show-info": false} {
			cmd := exec.Command(perf, "report", "-f", "--header-only", flag, "-i", path)
			cmd.Env = append(os.Environ(), "HOME="+t.TempDir())
			r, err := perfdata.Open(path)
			if diff := cmp.Diff(strings.Split(testenv.Try(t, cmd).Stdout, "\n"), strings.Split(text(t, r, err, extended), "\n")); diff != "" {
				t.Errorf("%s %s (-perf +ours):\n%s", name, flag, diff)
			}
		}
	}
}

// The lines are those of perf 6.12; Debian's perf 6.1 cannot read the file.
func TestBPFAndClock(t *testing.T) {
	r, err := perfdata.Open(filepath.Join(testenv.Corpus(t), "linux-perf-data/sleep.compressed.data"))
	got := text(t, r, err, false)
	for _, want := range []string{
		"# bpf_prog_info 2: bpf_prog_7cc47bbf07148bfe_hid_tail_call addr 0xffff8000800dd570 size 200\n",
		"# bpf_prog_info 28: bpf_prog_ee0e253c78993a24 addr 0xffff8000816cdd24 size 424\n",
		"# btf info of id 2\n# compressed : Zstd, level = 1, ratio = 2\n# clockid: monotonic (1)\n",
		"# clockid frequency: 1000 MHz\n",
		".666409 = 1767545149.666409 (TOD) = 336.720701640 (monotonic)\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	var pipe bytes.Buffer
	_, err := perfdata.NewWriter(&pipe, []perfdata.Event{{Name: "a\nb"}}, perfdata.Header{Hostname: "\x1b[2J"}, perfdata.Options{Pipe: true})
	if err != nil {
		t.Fatal(err)
	}
	r, err := perfdata.NewReader(&pipe)
	want := `# ========
# captured on    : unknown
# header version : 1
# data offset    : 0
# data size      : 0
# feat offset    : 0
# hostname : \x1b[2J
# event : name = a\nb, , size = 128
# ========
#
`
	if diff := cmp.Diff(want, text(t, r, err, true)); diff != "" {
		t.Error(diff)
	}
}
